// Shows what a check has found.
import { call } from "./api.js";
import { badge, failure, table } from "./controls.js";
import { fill, h } from "./dom.js";

/** @typedef {{name: string, type: string, nullable: boolean, key: boolean}} Column */
/** @typedef {{section: string, level: string, subject: string, text: string, details?: string[], columns?: Column[]}} Finding */

/** @type {Record<string, import("./controls.js").Tone>} */
const tones = { ok: "good", warn: "warn", FAIL: "bad" };

/** @param {Column[]} list */
const columns = (list) => table(["Column", "Type", ""], list.map((c) =>
  h("tr", {}, h("td", { class: "mono" }, c.name), h("td", { class: "mono" }, c.type), h("td", { class: "dim" }, c.key ? "key" : c.nullable ? "" : "not null"))));

/** @param {Element} into @param {string} route @param {unknown} settings @param {AbortSignal} signal */
export async function showCheck(into, route, settings, signal) {
  fill(into, h("p", { class: "dim" }, "Checking…"));
  try {
    /** @type {Finding[]} */
    const findings = await call("POST", route, settings, signal);
    fill(into, h("div", { class: "findings" }, findings.flatMap((f, i) => [
      f.section !== findings[i - 1]?.section && h("h3", {}, f.section),
      badge(tones[f.level] ?? "idle", f.level.toLowerCase()), h("span", { class: "dim" }, f.subject),
      h("div", { class: "stack" }, f.text, f.columns && columns(f.columns), f.details && h("pre", {}, f.details.join("\n"))),
    ])));
  } catch (error) {
    fill(into, failure("The settings cannot be checked", error));
  }
}
