// Chooses the page for the address, and keeps the theme.
import { failure } from "./controls.js";
import { diffPage } from "./diff.js";
import { fill, h, part } from "./dom.js";
import { follow } from "./live.js";
import { overviewPage } from "./overview.js";
import { queryPage } from "./query.js";
import { setupPage } from "./setup.js";
import { tablePage } from "./table.js";

/** @import { Child } from "./dom.js" */

/**
 * A page gets the rest of the address, and a signal that aborts when it is left.
 * @type {Map<string, (signal: AbortSignal, ...parts: string[]) => Child[] | Promise<Child[]>>}
 */
const pages = new Map(Object.entries({ "": overviewPage, table: tablePage, setup: setupPage, query: queryPage, diff: diffPage }));

let leaving = new AbortController();

async function open() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [name = "", ...parts] = location.hash.slice(2).split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name === "table" ? "" : name}` ? "page" : null;
  }
  let content;
  try {
    content = await (pages.get(name) ?? overviewPage)(signal, ...parts.map(decodeURIComponent));
  } catch (error) {
    content = failure("The page cannot be shown", error);
  }
  if (signal.aborted) return;
  fill(part("main"), h("div", { class: "stack" }, content));
  document.title = `${document.querySelector("h1")?.textContent ?? "Error"} · lakesink`;
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  part("#theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

setTheme(localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
part("#theme").onclick = () => {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", theme);
  setTheme(theme);
};

addEventListener("keydown", (event) => {
  const filter = document.querySelector("input[type=search]");
  if (event.key === "/" && filter instanceof HTMLElement && !document.activeElement?.matches("input, textarea, select, dialog *")) {
    event.preventDefault();
    filter.focus();
  }
});
addEventListener("hashchange", () => open().then(() => part("main").focus({ preventScroll: true })));
open();
follow();
