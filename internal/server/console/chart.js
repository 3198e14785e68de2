// A chart the size of a word.
import { samples } from "./live.js";

/** @param {string} tag */
const shape = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

/** @param {string} label */
export function chart(label) {
  const [element, area, line] = [shape("svg"), shape("polygon"), shape("polyline")];
  const attributes = { class: "chart", role: "img", "aria-label": label, viewBox: `0 0 ${samples - 1} 20`, preserveAspectRatio: "none" };
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(area, line);

  /** It fills from the right, and is flat before that. @param {number[]} values */
  function draw(values) {
    const top = Math.max(1, ...values);
    const points = Array.from({ length: samples }, (_, i) => `${i},${(19 - (17 * (values.at(i - samples) ?? 0)) / top).toFixed(1)}`).join(" ");
    if (points === line.getAttribute("points")) return;
    line.setAttribute("points", points);
    area.setAttribute("points", `0,20 ${points} ${samples - 1},20`);
  }
  return { element, draw };
}
