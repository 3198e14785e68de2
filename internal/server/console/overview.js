// Every connector and table, live. Rows are updated in place, so that hundreds stay quick and keep the focus.
import { call, path } from "./api.js";
import { allMatters, attention, shownState, stateBadge, actOn, tableLink } from "./attention.js";
import { chart } from "./chart.js";
import { ask, badge, button, empty, input, table, tile } from "./controls.js";
import { h, keyed, redrawing, setText } from "./dom.js";
import { ago, compact, count, counted, span } from "./format.js";
import { healings } from "./healing.js";
import { onStatus, rate, refresh, trendOf } from "./live.js";

/** @import { Connector, Status, Topic } from "./api.js" */

/** @param {Topic} t */
export const tableName = (t) => t.tables?.join(", ") || t.target || t.topic;

/** @param {string} connector @param {Topic} first */
function topicRow(connector, first) {
  let paused = false;
  const number = () => h("td", { class: "number" });
  const [lag, behind, perSecond, written] = [number(), number(), number(), number()];
  const name = h("a", { href: tableLink(connector, first.topic) });
  const state = h("td");
  const showState = redrawing(state, stateBadge);
  const trend = chart("Changes written");
  const toggle = button("", () => actOn(connector, first.topic, paused ? "resume" : "pause"), { class: "quiet" });
  return {
    element: h("tr", {}, h("td", {}, name), h("td", { class: "dim", title: first.topic }, first.topic), state, lag, behind, perSecond,
      h("td", {}, trend.element), written, h("td", { class: "number" }, toggle)),
    update(/** @type {Topic} */ t) {
      const history = trendOf(connector, t).written;
      paused = t.state === "paused";
      showState(shownState(t));
      setText(name, tableName(t));
      setText(lag, count(t.lag));
      setText(behind, t.lag ? span(t.lag_seconds) : "–");
      setText(perSecond, compact(rate(history)));
      setText(written, ago(t.last_write));
      setText(toggle, paused ? "Resume" : "Pause");
      trend.draw(history);
    },
  };
}

/** @param {{name: string, state: string, type: string, in_file: boolean, tables: number}} c */
function connectorHeader(c) {
  const route = path`/connectors/${c.name}`;
  const halted = c.state === "PAUSED" || c.state === "STOPPED";
  const remove = () => ask(`Delete ${c.name}?`, h("p", {}, "Its tables and its offsets stay."), "Delete", () => call("DELETE", route).then(refresh));
  return [
    h("h2", {}, c.name), halted ? badge("idle", c.state.toLowerCase()) : stateBadge(c.state.toLowerCase()),
    h("span", { class: "dim grow" }, `${c.type} · ${counted(c.tables, "table")}${c.in_file ? " · from the config file" : ""}`),
    !c.in_file && c.type === "sink" && h("a", { class: "button quiet", href: path`#/setup/${c.name}` }, "Edit"),
    !c.in_file && button("Delete", remove, { class: "quiet" }),
    button(halted ? "Resume all" : "Pause all", () => call("PUT", `${route}/${halted ? "resume" : "pause"}`).then(refresh), { class: "quiet" }),
  ];
}

/** @param {Connector} first @param {HTMLInputElement} filter */
function connectorCard(first, filter) {
  const [header, rows, none] = [h("header"), h("tbody"), empty()];
  const list = h("div", { class: "scroll" }, table(["Table", "Topic", "State", "#Lag", "#Behind", "#Changes/s", "Last 2 minutes", "#Last write", ""], rows, "topics"));
  const showHeader = redrawing(header, connectorHeader);
  const showRows = keyed(rows, (/** @type {Topic} */ t) => t.topic, (t) => topicRow(first.name, t));
  return {
    element: h("section", { class: "card" }, header, list, none),
    update(/** @type {Connector} */ c) {
      const wanted = filter.value.trim().toLowerCase();
      const topics = c.topics.filter((t) => `${c.name} ${t.topic} ${tableName(t)} ${t.state} ${shownState(t)}`.toLowerCase().includes(wanted));
      showHeader({ name: c.name, state: c.state, type: c.type, in_file: c.in_file, tables: c.topics.length });
      showRows(topics);
      list.hidden = topics.length === 0;
      none.hidden = !list.hidden;
      setText(none, c.topics.length ? "No table matches the filter." : c.state === "RUNNING" ? "No topic matches yet. New ones are found within seconds." : "No worker has its topics.");
    },
  };
}

/** Adds series that end at the same moment. @param {number[][]} series */
function total(series) {
  const length = Math.max(0, ...series.map((values) => values.length));
  return Array.from({ length }, (_, i) => series.reduce((sum, values) => sum + (values.at(i - length) ?? 0), 0));
}

function totals() {
  const [running, perSecond, lag, behind] = [h("span"), h("span"), h("span"), h("span")];
  const [written, waiting] = [chart("Changes written"), chart("Records waiting")];
  return {
    element: h("div", { class: "tiles" }, tile("Tables running", running), tile("Changes a second", perSecond, written.element),
      tile("Records waiting", lag, waiting.element), tile("Furthest behind", behind)),
    update(/** @type {Status} */ status) {
      const topics = status.connectors.flatMap((c) => c.topics);
      const trends = status.connectors.flatMap((c) => c.topics.map((t) => trendOf(c.name, t)));
      const history = total(trends.map((trend) => trend.written));
      setText(running, `${count(topics.filter((t) => t.state === "running").length)} of ${count(topics.length)}`);
      setText(perSecond, compact(rate(history)));
      setText(lag, compact(topics.reduce((sum, t) => sum + t.lag, 0)));
      setText(behind, span(Math.max(0, ...topics.map((t) => t.lag_seconds))));
      written.draw(history);
      waiting.draw(total(trends.map((trend) => trend.lag)));
    },
  };
}

/** @param {AbortSignal} signal */
export function overviewPage(signal) {
  const filter = input("filter", { type: "search", placeholder: "Filter tables   /", "aria-label": "Filter tables" });
  const [matters, healing, sums, cards] = [attention(), healings(), totals(), h("div", { class: "stack" })];
  const showCards = keyed(cards, (/** @type {Connector} */ c) => c.name, (c) => connectorCard(c, filter));
  const welcome = h("div", { class: "card", hidden: true }, empty(h("h2", {}, "No connectors yet"),
    "A connector keeps Delta tables equal to the Debezium topics that you choose.", h("a", { class: "button primary", href: "#/setup" }, "Set one up")));
  onStatus(signal, (status) => {
    welcome.hidden = status.connectors.length > 0;
    sums.element.hidden = filter.hidden = !welcome.hidden;
    matters.update(allMatters(status));
    healing.update(status.connectors);
    sums.update(status);
    showCards(status.connectors);
    filter.oninput = () => showCards(status.connectors);
  });
  return [h("div", { class: "row" }, h("h1", { class: "grow" }, "Overview"), filter), matters.element, sums.element, healing.element, cards, welcome];
}
