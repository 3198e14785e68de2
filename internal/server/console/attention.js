// What needs an operator, each with its ways out.
import { call, path, topicPath } from "./api.js";
import { ask, badge, button, notice, toast } from "./controls.js";
import { differences } from "./differences.js";
import { h, redrawing } from "./dom.js";
import { clock, count, counted, span } from "./format.js";
import { refresh } from "./live.js";

/** @import { Connector, Status, Topic } from "./api.js" */
/** @import { Tone } from "./controls.js" */
/** @typedef {"retry" | "skip" | "pause" | "resume" | "replay" | "diff" | "complete" | "accept" | "sweep" | "keep" | "restart"} Way */
/** @typedef {{tone: Tone, title: string, text: string, connector: string, topic: string, ways: Way[], stuck?: Topic["stuck"]}} Matter */

/** @type {Record<string, Tone>} */
const tones = { running: "good", healing: "busy", retrying: "warn", incomplete: "warn", stopped: "bad", failed: "bad" };

/** @param {string} state of a topic */
export const stateBadge = (state) => badge(tones[state] ?? "idle", state);

/** @param {Topic} t */
const isHealing = (t) => Boolean(t.healing?.length && t.healing.every((healing) => !healing.given_up));

/** A topic that runs is not all well while its table is marked. @param {Topic} t */
export const shownState = (t) => (t.state !== "running" || !t.incomplete ? t.state : isHealing(t) ? "healing" : "incomplete");

/** @param {string} connector @param {string} topic */
export const tableLink = (connector, topic) => path`#/table/${connector}/${topic}`;

/** @param {string} connector @param {string} topic @param {string} verb @param {unknown} [body] */
export async function actOn(connector, topic, verb, body) {
  const result = await call("POST", `${topicPath(connector, topic)}/${verb}`, body);
  await refresh();
  return result;
}

/** @type {Record<Way, (m: Matter) => HTMLElement>} */
const ways = {
  retry: (m) => button("Retry", () => actOn(m.connector, m.topic, "retry").then(() => toast("idle", `Retrying ${m.topic}`))),
  pause: (m) => button("Pause", () => actOn(m.connector, m.topic, "pause")),
  resume: (m) => button("Resume", () => actOn(m.connector, m.topic, "resume")),
  skip: (m) => button("Skip record", () => ask("Skip this record?",
    h("p", {}, `Partition ${m.stuck?.partition}, offset ${m.stuck?.offset} of ${m.topic} will not be applied. Its row may be stale until it is replayed or repaired.`),
    "Skip", () => actOn(m.connector, m.topic, "skip", m.stuck))),
  replay: (m) => button("Replay", async () => {
    const r = await actOn(m.connector, m.topic, "replay");
    toast(r.left ? "bad" : "good", `${count(r.applied)} applied, ${count(r.superseded)} superseded, ${count(r.left)} left`, r.reasons?.join("\n"));
  }),
  diff: (m) => h("a", { class: "button", href: path`#/diff/${m.connector}/${m.topic}` }, "Compare"),
  complete: (m) => button("Mark complete", () => ask(`Mark ${m.topic} as complete?`,
    h("p", {}, "Do this once a diff has found its tables equal to their database. It clears the count of dead letters too."),
    "Mark", () => actOn(m.connector, m.topic, "complete"))),
  accept: (m) => button("Accept", () => ask(`Go on with ${m.topic}?`, h("p", {}, m.text), "Go on", () => actOn(m.connector, m.topic, "accept"))),
  sweep: (m) => button("Remove rows", () => ask("Remove the rows that the snapshot lacked?",
    h("p", {}, "Do this if the snapshot was of the whole table. Rows that have changed since it stay."),
    "Remove", () => actOn(m.connector, m.topic, "sweep", { keep: false }).then((r) => toast("good", `Removed ${counted(r.removed, "row")}`)))),
  keep: (m) => button("Keep rows", () => ask("Keep the rows that the snapshot lacked?",
    h("p", {}, "Do this if the snapshot was filtered. The table is then no longer marked for them."),
    "Keep", () => actOn(m.connector, m.topic, "sweep", { keep: true }))),
  restart: (m) => button("Retry", () => call("POST", path`/connectors/${m.connector}/restart?includeTasks=true&onlyFailed=true`).then(refresh)),
};

/** @param {Connector} c @param {Topic} t @returns {Matter[]} */
export function topicMatters(c, t) {
  /** @type {Matter[]} */
  const found = [];
  /** @param {Tone} tone @param {string} what @param {string} text @param {Way[]} ways */
  const add = (tone, what, text, ...ways) => found.push({ tone, title: `${t.topic} ${what}`, text, connector: c.name, topic: t.topic, ways, stuck: t.stuck });
  if (t.state === "stopped") add("bad", "has stopped", t.error ?? "", "retry", t.stuck ? "skip" : t.acceptable ? "accept" : "pause");
  if (t.state === "retrying") add("warn", "is retrying", t.error ?? "", "retry", "pause");
  if (t.state === "paused" && c.state !== "PAUSED") add("idle", "is paused", "Its changes wait in Kafka.", "resume");
  if (t.state !== "running" && t.lag > 0 && t.retention_seconds !== undefined && t.retention_seconds < 86400) {
    add("bad", "may lose changes", `Kafka can delete the oldest that is not written in ${span(Math.floor(t.retention_seconds / 600) * 600)}. Raise the topic's retention.ms.`);
  }
  for (const { table, attempt, error } of t.healing?.filter((healing) => healing.given_up) ?? []) {
    add("bad", "cannot heal by itself", `${table}${attempt ? `, after ${counted(attempt, "attempt")}` : ""}: ${error}`, "retry");
  }
  for (const r of t.reasons ?? []) {
    if (t.healing?.some((healing) => healing.table === (r.table ?? t.target) && !healing.given_up)) continue;
    const text = `${r.table ?? t.target}, since ${clock(r.since)}: ${r.text}. To clear this, ${r.remedy}.`;
    if (r.sweep) add("warn", "is incomplete", text, "sweep", "keep", "diff");
    else if (r.cause === "rewinding") add("idle", "is incomplete", text);
    else if (r.cause !== "dead-letters" || !t.dead_letters) add("warn", "is incomplete", text, "diff", "complete");
  }
  if (t.diff?.error) add("warn", "could not be compared", t.diff.error, "diff");
  for (const warning of t.warnings ?? []) add("warn", "has a warning", warning);
  if (isHealing(t)) return found; // which puts the rest right
  if (t.diff?.time && differences(t.diff)) {
    add("bad", "differs from its source", `The diff of ${clock(t.diff.time)} found ${counted(differences(t.diff), "difference")} against ${t.diff.against?.join("; ") ?? "its source"}.`, "diff");
  } else if (t.diff?.doubts && t.state === "running") {
    add("warn", "is not proven equal", t.diff.doubts.join("\n"), "diff");
  }
  if (t.dead_letters) add("warn", `has ${counted(t.dead_letters, "dead letter")}`, "Their rows may be stale. Fix the cause, then replay them.", "replay");
  return found;
}

/** @param {Status} status @returns {Matter[]} */
export function allMatters(status) {
  /** @param {Tone} tone @param {string} title @param {string} text @param {string} [connector] @param {Way[]} [ways] */
  const matter = (tone, title, text, connector = "", ways = []) => ({ tone, title, text, connector, topic: "", ways });
  return [
    ...status.workers.flatMap((w) => (w.errors ?? []).map((text) => matter("bad", `Worker ${w.id} cannot follow its config`, text))),
    ...status.connectors.flatMap((c) => [
      ...(c.error ? [matter("bad", `Connector ${c.name} is held up`, c.error, c.name, ["restart"])] : []),
      ...(c.warnings ?? []).map((text) => matter("warn", `Connector ${c.name} has a warning`, text)),
      ...c.topics.flatMap((t) => topicMatters(c, t)),
    ]),
  ];
}

/** An outage holds up every topic, and the tables below must stay in sight. */
const shown = 5;

/** Returns a list of matters, worst first, and the function that updates it. */
export function attention() {
  const element = h("section", { class: "stack notices", "aria-label": "Needs attention" });
  let open = false;
  /** @param {Matter} m */
  const draw = (m) => notice(m.tone, m.title, m.text, m.ways.map((way) => ways[way](m)));
  const update = redrawing(element, (/** @type {Matter[]} */ matters) => {
    const sorted = ["bad", "warn", "idle"].flatMap((tone) => matters.filter((m) => m.tone === tone));
    const rest = h("div", { class: "stack notices" });
    const more = h("details", { open }, h("summary", { class: "dim" }, `${count(sorted.length - shown)} more`), rest);
    more.addEventListener("toggle", () => {
      open = more.open;
      rest.replaceChildren(...(open ? sorted.slice(shown).map(draw) : []));
    });
    return [...sorted.slice(0, shown).map(draw), sorted.length > shown && more];
  });
  return { element, update };
}
