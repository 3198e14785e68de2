// Sets up a connector, or changes one: a connection, then topics, then a look at what would happen.
import { aboutWorker, call, get, own, path, readSettings, saveSettings } from "./api.js";
import { connectionForm, readConnections } from "./connection.js";
import { button, card, failure, field, input, notice, select } from "./controls.js";
import { fill, h } from "./dom.js";
import { showCheck } from "./findings.js";
import { refresh } from "./live.js";
import { modes, topicPicker } from "./topics.js";

/** @import { Settings } from "./api.js" */

/** @param {string} text lines of key=value @returns {[string, string][]} */
function parseLines(text) {
  return text.split("\n").filter((line) => line.trim()).map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`Under More settings, "${line.trim()}" has no equals sign.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

/** Refuses a key that has two values, of which an object would keep the last. @param {string[][]} pairs @returns {Settings} */
function gather(pairs) {
  const all = new Map();
  for (const [key, value] of pairs) {
    if (all.has(key) && all.get(key) !== value) {
      throw new Error(`${key} is set twice, under More settings, in a field above, or as a saved value of several lines. Keep one, with commas between the items of a list.`);
    }
    all.set(key, value);
  }
  return Object.fromEntries(all);
}

/** @param {AbortSignal} signal @param {string} [editing] a connector's name */
export async function setupPage(signal, editing) {
  const [worker, connections, known, copy] = await Promise.all([
    aboutWorker(signal), readConnections(signal), get(`${own}/topics`, signal),
    editing ? readSettings(path`/connectors/${editing}/config`, signal) : undefined,
  ]);
  const stored = { ...copy?.settings };
  const connection = connectionForm(connections, editing ? stored.connection ?? "" : Object.keys(connections)[0] ?? "", signal);
  const topics = topicPicker(known, stored);
  const name = input("name", { placeholder: "shop", readonly: Boolean(editing) });
  const mode = select("table.mode", [["", "the worker's default"], ...modes]);
  const [target, interval] = [input("table.name", { placeholder: "{schema}.{table}" }), input("flush.interval", { placeholder: "30s" })];
  for (const control of [name, mode, target, interval]) {
    control.value = stored[control.name] ?? "";
    delete stored[control.name];
  }
  delete stored.connection;
  delete stored["connector.class"];
  // A value of several lines, such as a certificate, is kept as it is.
  const [short, long] = [false, true].map((wanted) => Object.entries(stored).filter(([, value]) => value.includes("\n") === wanted));
  const more = h("textarea", { name: "more", rows: 3, spellcheck: "false", placeholder: "errors.tolerance=all" }, short?.map((pair) => pair.join("=")).join("\n"));
  const outcome = h("div", { class: "stack" });

  function settings() {
    if (connection.unsaved()) throw new Error("Save the connection first.");
    const others = gather([...long ?? [], ...parseLines(more.value)]);
    const named = [name, mode, target, interval].map((control) => [control.name, control.value.trim()]);
    const fields = [...Object.entries(topics.chosen(others)), ...named, ["connection", connection.chosen()]].filter(([, value]) => value);
    // The topics' fields have added to any list of overrides.
    return gather([...Object.entries(others).filter(([key]) => key !== "overrides"), ...fields]);
  }

  async function save() {
    try {
      if (editing) await saveSettings(path`/connectors/${editing}/config`, settings(), copy);
      else await call("POST", "/connectors", { name: name.value, config: settings() });
      await refresh();
      location.hash = "#/";
    } catch (error) {
      fill(outcome, failure("The connector was not saved", error));
    }
  }

  return [
    h("h1", {}, editing ? `Edit ${editing}` : "Set up a connector"),
    !worker.editable && notice("warn", "This worker takes its connectors from its config file",
      "You can test and preview here. To save, set config.storage.topic in that file."),
    connection.element,
    card("2. Topics and tables", [], h("div", { class: "stack pad" },
      h("div", { class: "fields" },
        field("Connector name", name), field("Topic pattern", topics.pattern, "Takes in new topics too. Or tick some below."),
        field("Mode", mode, "A mirror keeps the current rows."), field("Table names", target), field("Flush interval", interval, "Shorter is fresher, and costs more.")),
      topics.element, field("More settings", more, "One key=value on each line."))),
    card("3. Preview and start", [], h("div", { class: "stack pad" },
      h("div", { class: "row" },
        button("Preview", () => showCheck(outcome, `${own}/check`, settings(), signal)),
        button(editing ? "Save connector" : "Start connector", save, { class: "primary", disabled: !worker.editable }),
        h("span", { class: "dim" }, "A preview samples each topic. It changes nothing, and starts no warehouse.")),
      outcome)),
  ];
}
