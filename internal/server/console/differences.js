// A diff's report: counts, the rows cell by cell, and the repair.
import { ask, badge, button, card, notice, table, tile } from "./controls.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { cell, download } from "./grid.js";

/** @typedef {{source_rows: number, target_rows: number, missing: number, extra: number, changed: number, duplicated: number, unsettled: number}} Counts */
/** @typedef {Record<string, string | null>} Values */
/** @typedef {{kind: string, changed?: string[], source?: Values, target?: Values}} Row */
/**
 * @typedef {object} Repair
 * @property {number} insert
 * @property {number} update
 * @property {number} delete
 * @property {number} rewrite
 * @property {string} [refusal]
 * @property {boolean} done
 * @property {number} mended
 * @property {number} healed
 * @property {number} pending
 * @property {number} left
 * @property {string[]} [reasons]
 * @property {string} [error]
 */
/**
 * @typedef {object} Compared
 * @property {string} source
 * @property {string} target
 * @property {string} [error]
 * @property {{column: string, source_type?: string, target_type?: string}[] | null} schema
 * @property {{name: string, changed: number}[] | null} columns
 * @property {string[]} [notes]
 * @property {Row[] | null} rows
 * @property {Repair} [repair]
 */
/** @typedef {Counts & Compared} Table */
/** @typedef {Counts & {tables: Table[], skipped?: string[]}} Report */

/** @param {Counts} c */
export const differences = (c) => c.missing + c.extra + c.changed + c.duplicated;

/** @param {Row} row @param {string} column */
function rowCell(row, column) {
  const [source, target] = [row.source?.[column], row.target?.[column]];
  if (row.changed?.includes(column)) return h("td", { class: "differs" }, h("ins", { title: "Source" }, cell(source)), h("del", { title: "Target" }, cell(target)));
  const value = source === undefined ? target : source;
  return h("td", { title: value ?? undefined }, value !== undefined && cell(value));
}

/** @param {Table} t */
function rowGrid(t) {
  const [columns, rows] = [t.columns ?? [], t.rows ?? []];
  return [
    h("div", { class: "grid cells scroll", tabindex: 0 }, h("table", {},
      h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "Row"), columns.map((c) => h("th", { scope: "col" }, c.name, c.changed > 0 && h("small", {}, `${count(c.changed)} changed`))))),
      h("tbody", {}, rows.map((row) => h("tr", {}, h("td", {}, badge(row.kind === "changed" ? "warn" : "bad", row.kind)), columns.map((c) => rowCell(row, c.name))))))),
    h("p", { class: "dim toolbar" }, "A changed cell has the source's value above the target's.", rows.length < differences(t) && ` These are the first ${count(rows.length)} rows.`),
  ];
}

/** @param {Repair} r */
function repairNotice(r) {
  if (r.refusal || r.error) return notice("bad", r.refusal ? "It cannot be repaired" : "The repair failed", r.refusal ?? r.error ?? "");
  const text = `${count(r.mended)} mended, ${count(r.healed)} equal by then, ${count(r.pending)} with changes on their way, ${count(r.left)} left`;
  return r.done && notice(r.pending + r.left ? "warn" : "good", "Repaired", [text, ...(r.reasons ?? [])].join("\n"));
}

/** @param {Table} t */
function tableCard(t) {
  const lacking = t.schema?.some((d) => !d.target_type);
  const verdict = t.error ? badge("bad", "not compared") : differences(t) ? badge("bad", `${counted(differences(t), "difference")}`) : lacking ? badge("warn", "lacks columns") : badge("good", "equal");
  const notices = [
    t.error && notice("bad", "The comparison failed", t.error),
    t.repair && repairNotice(t.repair),
    !!t.schema?.length && notice("warn", "The columns differ", t.schema.map((d) => `${d.column}: ${d.source_type ?? "none"} in the source, ${d.target_type ?? "none"} in the target`).join("\n")),
    ...(t.notes ?? []).map((text) => notice("idle", "Note", text)),
  ].filter(Boolean);
  return card(t.target || t.source, [h("span", { class: "dim" }, `${t.source} · ${count(t.source_rows)} and ${counted(t.target_rows, "row")}`), verdict],
    notices.length > 0 && h("div", { class: "stack notices pad" }, notices), !!t.rows?.length && rowGrid(t));
}

/** @param {Report} report @param {false | ((rows: number) => unknown)} repair is false if the worker only reads */
export function showReport(report, repair) {
  const plans = report.tables.flatMap(({ target, repair: plan }) => (plan && !plan.refusal && !plan.done ? [{ target, plan }] : []));
  const showPlan = (/** @type {(rows: number) => unknown} */ start) => ask("Repair these rows?", [
    table(["Table", "#Insert", "#Update", "#Delete"], plans.map(({ target, plan }) => h("tr", {}, h("td", {}, target),
      [plan.insert, plan.update + plan.rewrite, plan.delete].map((n) => h("td", { class: "number" }, count(n)))))),
    h("p", {}, "The tables are compared once more, and their topics are paused while they are written. If more rows differ by then, nothing is written."),
  ], "Repair", () => void start(differences(report)));
  return [
    h("div", { class: "tiles" }, tile("Missing from the target", count(report.missing)), tile("Extra in the target", count(report.extra)), tile("Changed", count(report.changed)),
      report.duplicated > 0 && tile("Duplicated", count(report.duplicated)), report.unsettled > 0 && tile("Still changing", count(report.unsettled))),
    h("div", { class: "row" },
      plans.length > 0 && (repair ? button("Repair", () => showPlan(repair)) : h("span", { class: "dim" }, "To repair from here, set rest.allow.writes on the worker.")),
      h("span", { class: "grow" }), button("Download JSON", () => download("diff.json", JSON.stringify(report, null, 2)), { class: "quiet" })),
    ...report.tables.toSorted((a, b) => Number(!!b.error) - Number(!!a.error) || differences(b) - differences(a)).map(tableCard),
    ...(report.skipped ?? []).map((text) => notice("idle", "Not compared", text)),
  ];
}
