// One topic and its table: what was written lately, and what was set aside.
import { get, path, topicPath } from "./api.js";
import { attention, shownState, stateBadge, actOn, topicMatters } from "./attention.js";
import { chart } from "./chart.js";
import { ask, button, card, empty, field, input, messageOf, table, tile, toast } from "./controls.js";
import { fill, h, redrawing, setText } from "./dom.js";
import { ago, clock, compact, count, counted, span, took } from "./format.js";
import { healings } from "./healing.js";
import { onStatus, rate, trendOf } from "./live.js";
import { tableName } from "./overview.js";

/** @typedef {{time: string, seconds: number, sql: string, error?: string}} Statement */
/** @typedef {{time: string, seconds: number, events: number, statements: Statement[] | null}} Flush */
/** @typedef {{partition: number, offset: number, time: string, reason: string}} Letter */

/** @param {Statement} s */
const statement = (s) => h("details", { class: "statement" },
  h("summary", {}, h("span", { class: s.error ? "badge bad" : "dim" }, took(s.seconds)), h("code", {}, s.sql)),
  h("pre", {}, s.sql), s.error && h("pre", {}, s.error));

/** @param {string} text */
const number = (text) => h("td", { class: "number" }, text);

/** @param {Flush} f */
const flushRow = (f) => h("tr", {}, h("td", {}, clock(f.time)), number(count(f.events)), number(took(f.seconds)), h("td", {}, f.statements?.map(statement)));

/** @param {Statement} s */
const changeRow = (s) => h("tr", {}, h("td", {}, clock(s.time)), h("td", {}, statement(s)));

/** @param {Letter} l */
const letterRow = (l) => h("tr", {}, h("td", {}, clock(l.time)), number(String(l.partition)), number(String(l.offset)), h("td", { class: "wrap" }, l.reason));

/**
 * A card with the latest entries of a list. It stands still while it is being read.
 * @template Entry
 * @param {string} title @param {string[]} headings @param {(entry: Entry) => HTMLElement} row @param {string} none
 */
function log(title, headings, row, none) {
  const body = h("div", { class: "scroll picker" }, empty("Loading…"));
  const draw = redrawing(body, (/** @type {Entry[] | string} */ entries) =>
    typeof entries === "string" ? empty(entries) : table(headings, entries.map(row), "log"));
  /** @param {Promise<Entry[] | null>} loading */
  async function update(loading) {
    const entries = await loading.then((list) => (list?.length ? list : none), messageOf);
    if (!body.querySelector("details[open], summary:focus-visible")) draw(entries);
  }
  return { element: card(title, [], body), update };
}

/** @param {string} connector @param {string} topic */
function rewind(connector, topic) {
  const to = input("to", { type: "datetime-local", step: 1 });
  ask(`Rewind ${topic}?`, [
    h("p", {}, "Its changes are applied again. Rows go back in time until it has caught up, and the table is never emptied."),
    field("To", to, "In your time zone. Leave it empty for the topic's start."),
  ], "Rewind", async () => {
    if (!to.reportValidity()) throw new Error("Give the whole date and time, or none of it.");
    const { records } = await actOn(connector, topic, "rewind", { to: to.value ? new Date(to.value).toISOString() : "start" });
    toast("good", `Rewound by ${counted(records, "record")}`);
  });
}

/** @param {AbortSignal} signal @param {string} connector @param {string} topic */
export function tablePage(signal, connector, topic) {
  let paused = false;
  const [title, state, about] = [h("h1", {}, topic), h("span", { class: "grow" }), h("p", { class: "dim" })];
  const [perSecond, lag, behind, written] = [h("span"), h("span"), h("span"), h("span")];
  const [writes, waiting, matters, healing] = [chart("Changes written"), chart("Records waiting"), attention(), healings()];
  const toggle = button("Pause", () => actOn(connector, topic, paused ? "resume" : "pause"));
  const flushes = log("Recent flushes", ["Time", "#Changes", "#Took", "Statements"], flushRow, "Nothing has been written since this worker took the topic.");
  const changes = log("Schema changes", ["Time", "Statement"], changeRow, "None since this worker took the topic.");
  const letters = log("Dead letters", ["Record's time", "#Partition", "#Offset", "Reason"], letterRow, "No record has been set aside.");

  const tools = [h("a", { class: "button", href: path`#/diff/${connector}/${topic}` }, "Compare"), button("Rewind", () => rewind(connector, topic))];

  /** @type {Record<string, string>} what each list was last loaded for */
  const loaded = {};
  /** @param {string} list @param {...unknown} facts */
  const stale = (list, ...facts) => loaded[list] !== (loaded[list] = facts.join());

  onStatus(signal, (status) => {
    const c = status.connectors.find(({ name }) => name === connector);
    const t = c?.topics.find((other) => other.topic === topic);
    if (!c || !t) return setText(about, `Connector ${connector} has no topic ${topic} just now.`);
    const trend = trendOf(connector, t);
    paused = t.state === "paused";
    fill(state, stateBadge(shownState(t)));
    setText(title, tableName(t));
    setText(about, [topic, `connector ${connector}`, t.mode, t.worker && `worker ${t.worker}`].filter(Boolean).join(" · "));
    setText(toggle, paused ? "Resume" : "Pause");
    setText(perSecond, compact(rate(trend.written)));
    setText(lag, compact(t.lag));
    setText(behind, span(t.lag_seconds));
    setText(written, ago(t.last_write));
    writes.draw(trend.written);
    waiting.draw(trend.lag);
    matters.update(topicMatters(c, t));
    healing.update([{ ...c, topics: [t] }]);
    for (const element of [...tools, flushes.element, changes.element, letters.element]) element.hidden = c.type !== "sink";
    if (c.type !== "sink") return;
    if (stale("history", t.worker, t.statement_seconds, t.last_write)) {
      const history = get(`${topicPath(connector, topic)}/history`, signal);
      flushes.update(history.then((all) => all.flushes));
      changes.update(history.then((all) => all.schema_changes));
    }
    if (stale("letters", t.worker, t.dead_letters)) letters.update(get(`${topicPath(connector, topic)}/dead-letters`, signal));
  });
  return [
    h("div", {}, h("div", { class: "row" }, title, state, tools, toggle), about),
    matters.element,
    h("div", { class: "tiles" }, tile("Changes a second", perSecond, writes.element), tile("Records waiting", lag, waiting.element), tile("Behind", behind), tile("Last write", written)),
    healing.element, flushes.element, changes.element, letters.element,
  ];
}
