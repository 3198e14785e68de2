// The tables that are healing by themselves. They need nobody, so they stand apart from what needs attention.
import { tableLink } from "./attention.js";
import { card, table } from "./controls.js";
import { h, keyed, setText } from "./dom.js";
import { count, counted } from "./format.js";

/** @import { Connector, Healing, Topic } from "./api.js" */
/** @typedef {{connector: string, topic: Topic, healing: Healing}} Entry */

const ways = { source: "Its database", signal: "Debezium's snapshot" };

/** @param {Entry} entry */
function reasonOf({ topic, healing }) {
  const reasons = topic.reasons?.filter((r) => (r.table ?? topic.target) === healing.table) ?? [];
  return reasons.map((r) => r.text).join("; ") || healing.causes.join(", ");
}

/** @param {Entry} first */
function healingRow(first) {
  const [reason, way, phase, error, rows, attempt] = [h("td"), h("td"), h("span"), h("p"), h("span"), h("td", { class: "number" })];
  const bar = h("progress", { "aria-label": `Healing of ${first.healing.table}` });
  const name = h("a", { href: tableLink(first.connector, first.topic.topic) }, first.healing.table);
  return {
    element: h("tr", {}, h("td", {}, name), reason, way, h("td", {}, phase, error), h("td", {}, rows, bar), attempt),
    update(/** @type {Entry} */ entry) {
      const { done, total, ...now } = entry.healing;
      setText(reason, reasonOf(entry));
      setText(way, now.way ? ways[now.way] : "–");
      setText(phase, now.phase);
      setText(error, now.error ?? "");
      setText(rows, total ? `${count(done)} of ${counted(total, "row")}` : done ? counted(done, "row") : "–");
      setText(attempt, now.attempt ? count(now.attempt) : "–");
      bar.hidden = !total;
      bar.value = total && done / total;
    },
  };
}

/** Returns a card that is hidden while nothing heals, and the function that updates it. */
export function healings() {
  const rows = h("tbody");
  const element = card("Healing", [], h("div", { class: "scroll healing" }, table(["Table", "Reason", "From", "Phase", "Progress", "#Attempt"], rows)));
  const show = keyed(rows, (/** @type {Entry} */ e) => JSON.stringify([e.connector, e.topic.topic, e.healing.table]), healingRow);
  element.hidden = true;
  return {
    element,
    update(/** @type {Connector[]} */ connectors) {
      const entries = connectors.flatMap((c) => c.topics.flatMap((topic) =>
        (topic.healing ?? []).filter((healing) => !healing.given_up).map((healing) => ({ connector: c.name, topic, healing }))));
      element.hidden = entries.length === 0;
      show(entries);
    },
  };
}
