// The query studio. It sends a statement only when asked to.
import { aboutWorker, call, own, path } from "./api.js";
import { button, empty, failure, input, select } from "./controls.js";
import { createTable } from "./create.js";
import { fill, h } from "./dom.js";
import { resultCard } from "./grid.js";
import { catalogTree } from "./tree.js";

/** @param {string} name */
export const workspacePath = (name) => own + path`/workspaces/${name}`;

/** @param {string[]} names */
export const workspaceChoices = (names) =>
  names.map((name) => /** @type {[string, string]} */ ([name, name === "worker" ? "The worker's workspace" : name.replace(/^c(\w+):/, "C$1 ")]));

export const noWorkspace = () => h("div", { class: "card" },
  empty(h("h2", {}, "No workspace yet"), "Save a connection, or start a connector.", h("a", { class: "button primary", href: "#/setup" }, "Set one up")));

/** @param {AbortSignal} signal */
export async function queryPage(signal) {
  const worker = await aboutWorker(signal);
  if (worker.workspaces.length === 0) return [h("h1", {}, "Query"), noWorkspace()];

  const workspace = select("workspace", workspaceChoices(worker.workspaces), { "aria-label": "Workspace" });
  const editor = h("textarea", { class: "editor", name: "sql", spellcheck: "false", "aria-label": "SQL", placeholder: "SELECT * FROM …" }, sessionStorage.getItem("sql"));
  const limit = select("limit", [["1000", "1,000 rows"], ["10000", "10,000 rows"], ["100000", "100,000 rows"]], { "aria-label": "Row limit" });
  const write = h("input", { type: "checkbox", name: "write" });
  const filter = input("filter", { type: "search", class: "grow", placeholder: "Filter what is open   /", "aria-label": "Filter the catalog" });
  /** @param {string} text */
  const waiting = (text) => h("div", { class: "card" }, empty(text));
  const outcome = h("div", { class: "stack", "aria-live": "polite" }, waiting("Running a statement starts the warehouse, if it is stopped."));
  let running = new AbortController();

  /** @param {string} sql */
  async function run(sql) {
    running.abort();
    const mine = (running = new AbortController());
    const began = performance.now();
    cancel.hidden = false;
    fill(outcome, waiting("Running…"));
    let shown;
    try {
      const body = { sql, limit: Number(limit.value), write: write.checked };
      const result = await call("POST", `${workspacePath(workspace.value)}/query`, body, AbortSignal.any([signal, mine.signal]));
      shown = resultCard(result, (performance.now() - began) / 1000);
    } catch (error) {
      shown = mine.signal.aborted ? waiting("Cancelled.") : failure("The statement failed", error);
    }
    if (mine !== running) return;
    fill(outcome, shown);
    cancel.hidden = true;
  }

  const statement = () => editor.value.slice(editor.selectionStart, editor.selectionEnd).trim() || editor.value;
  const keep = () => sessionStorage.setItem("sql", editor.value);
  /** @param {string} text */
  function insert(text) {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
    keep();
  }
  const cancel = button("Cancel", () => running.abort(), { hidden: true });
  const start = button("Run", () => run(statement()), { class: "primary" });
  const tree = catalogTree(filter, insert, (table) => run(`SHOW CREATE TABLE ${table}`));
  const openTree = () => tree.open(workspacePath(workspace.value));
  workspace.onchange = openTree;
  editor.oninput = keep;
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) start.click();
  };
  openTree();

  return [
    h("div", { class: "row" }, h("h1", { class: "grow" }, "Query"),
      worker.allow_writes && button("New table", () => createTable(workspacePath(workspace.value), openTree)), workspace),
    h("div", { class: "studio" },
      h("section", { class: "card", "aria-label": "Catalog" }, h("header", {}, filter), tree.element),
      h("div", { class: "stack" },
        h("section", { class: "card" }, editor, h("div", { class: "row toolbar" },
          start, button("Explain", () => run(`EXPLAIN ${statement()}`)), cancel,
          h("span", { class: "dim grow" }, "Ctrl+Enter runs the selection, or else all."),
          worker.allow_writes ? h("label", { class: "tick" }, write, "Allow writes") : h("span", { class: "dim" }, "Read-only"), limit)),
        outcome)),
  ];
}
