// The choice of a connector's topics, each with settings of its own.
import { empty, input, select, table } from "./controls.js";
import { h } from "./dom.js";

/** @import { Settings } from "./api.js" */

export const modes = ["mirror", "soft-delete", "append", "history"];

/** @param {string | undefined} text */
const list = (text) => (text ?? "").split(",").map((item) => item.trim()).filter(Boolean);

/** A topic's settings are the override with this alias. An alias can have no dots. @param {string} topic */
const aliasOf = (topic) => topic.replaceAll("_", "__").replaceAll(".", "_-");

/** @param {string} topic */
const patternOf = (topic) => topic.replaceAll(".", "\\.");

/**
 * @param {string[]} known the topics that the brokers have
 * @param {Settings} settings from which it takes, and removes, those that it shows
 */
export function topicPicker(known, settings) {
  /** @param {string} key */
  function take(key) {
    const value = settings[key] ?? "";
    delete settings[key];
    return value;
  }
  const listed = list(take("topics"));
  const pattern = input("topics.regex", { value: take("topics.regex"), placeholder: "shop\\..*" });
  const aliases = list(take("overrides"));

  const rows = [...new Set([...known, ...listed])].sort().map((topic) => {
    let alias = aliasOf(topic);
    // An override of that name for other topics too is not this row's, or a save would narrow it.
    while ((settings[`overrides.${alias}.topics`] ?? patternOf(topic)) !== patternOf(topic)) alias += "_own";
    const controls = [
      select("table.mode", [["", "as above"], ...modes], { "aria-label": `Mode of ${topic}` }),
      input("table.name", { "aria-label": `Table of ${topic}` }),
      input("table.keys", { "aria-label": `Key of ${topic}`, placeholder: "the topic's" }),
      input("column.types", { "aria-label": `Column types of ${topic}`, placeholder: "column:TYPE" }),
    ];
    for (const control of controls) control.value = take(`overrides.${alias}.${control.name}`);
    const tick = h("input", { type: "checkbox", value: topic, checked: listed.includes(topic) });
    return { topic, alias, tick, controls, element: h("tr", {}, h("td", {}, h("label", { class: "tick" }, tick, topic)), controls.map((c) => h("td", {}, c))) };
  });
  // Any other alias in the list may be the worker's.
  const ownGroups = new Set(rows.filter((row) => take(`overrides.${row.alias}.topics`)).map((row) => row.alias));

  /** A pattern, if there is one, does the choosing. */
  function follow() {
    for (const row of rows) {
      row.tick.disabled = pattern.value.trim() !== "";
      if (row.tick.disabled) row.tick.checked = matches(row.topic);
      for (const control of row.controls) control.hidden = !row.tick.checked;
    }
  }
  /** @param {string} topic */
  function matches(topic) {
    try {
      return new RegExp(`^(?:${pattern.value.trim()})$`).test(topic);
    } catch {
      return false; // it is half typed; the worker has the last word on it
    }
  }
  const element = h("div", { class: "card scroll picker", change: follow },
    rows.length ? table(["Topic", "Mode", "Table", "Key", "Column types"], rows.map((row) => row.element)) : empty("The brokers have no topics yet."));
  pattern.oninput = follow;
  follow();

  /** @param {Settings} others the connector's other settings @returns {Settings} */
  function chosen(others) {
    const ticked = rows.filter((row) => row.tick.checked);
    /** @type {Settings} */
    const all = pattern.value.trim() ? { "topics.regex": pattern.value.trim() } : { topics: ticked.map((row) => row.topic).join(",") };
    const inUse = new Set([...aliases, ...list(others.overrides)]);
    for (const { topic, alias, controls, tick } of rows) {
      const set = controls.filter((control) => tick.checked && control.value.trim());
      for (const control of set) all[`overrides.${alias}.${control.name}`] = control.value.trim();
      if (set.length || Object.keys(others).some((key) => key.startsWith(`overrides.${alias}.`))) {
        all[`overrides.${alias}.topics`] = patternOf(topic);
        inUse.add(alias);
      } else if (ownGroups.has(alias)) inUse.delete(alias);
    }
    return inUse.size ? { ...all, overrides: [...inUse].join(",") } : all;
  }
  return { element, pattern, chosen };
}
