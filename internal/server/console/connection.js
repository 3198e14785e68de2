// The form of a connection: how to reach a workspace, saved under a name.
import { call, get, own, path, readSettings, saveSettings } from "./api.js";
import { ask, button, card, failure, field, input, select, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { showCheck } from "./findings.js";

/** @import { Copy } from "./api.js" */

const secret = { type: "password", autocomplete: "new-password" };

/** @returns {[HTMLInputElement | HTMLSelectElement, label: string, hint?: string, shownFor?: string[]][]} */
const controls = () => [
  [input("databricks.host", { placeholder: "https://my-workspace.cloud.databricks.com" }), "Workspace URL", "Empty for the worker's own."],
  [input("databricks.warehouse.id"), "Warehouse", "Its id, or its HTTP path."],
  [input("databricks.catalog", { placeholder: "main" }), "Catalog"],
  [input("databricks.statement.timeout", { placeholder: "10m" }), "Statement timeout"],
  [select("databricks.auth.type", [["", "As the worker does"], ["pat", "Access token"], ["oauth-m2m", "Service principal"],
    ["azure-client-secret", "Entra ID principal"], ["file-oidc", "Federated token file"]]), "Sign-in"],
  [input("databricks.token", secret), "Token", "Or a reference, such as ${env:NAME}.", ["pat"]],
  [input("databricks.client.id"), "Client id", "", ["oauth-m2m", "file-oidc"]],
  [input("databricks.client.secret", secret), "Client secret", "", ["oauth-m2m"]],
  [input("databricks.oidc.token.file"), "Token file", "A path that the worker allows.", ["file-oidc"]],
  [input("databricks.azure.tenant.id"), "Tenant id", "", ["azure-client-secret"]],
  [input("databricks.azure.client.id"), "Client id", "", ["azure-client-secret"]],
  [input("databricks.azure.client.secret", secret), "Client secret", "", ["azure-client-secret"]],
  [select("staging", [["", "Volume"], ["adls", "ADLS"], ["dbfs", "DBFS"], ["none", "None (slow)"]]), "Staging"],
  [input("staging.volume", { placeholder: "catalog.schema.volume" }), "Volume", "Empty for one that lakesink creates.", ["volume"]],
  [input("staging.adls.account"), "Storage account", "", ["adls"]],
  [input("staging.adls.key", secret), "Account key", "Empty for the Entra ID principal.", ["adls"]],
];

/** @param {string} name */
const routeOf = (name) => own + path`/connections/${name}`;

/** @param {AbortSignal} signal @returns {Promise<Record<string, Copy>>} */
export async function readConnections(signal) {
  const names = Object.keys(await get(`${own}/connections`, signal));
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await readSettings(routeOf(name), signal)])));
}

/**
 * @param {Record<string, Copy>} saved
 * @param {string} chosen the connection to begin with
 * @param {AbortSignal} signal
 */
export function connectionForm(saved, chosen, signal) {
  const fields = controls().map(([control, label, hint, shownFor]) => ({ control, shownFor, element: field(label, control, hint) }));
  const [name, picker, outcome] = [input("connection", { placeholder: "production" }), select("saved", [], { "aria-label": "Saved connections" }), h("div", { class: "stack" })];
  const route = () => routeOf(name.value.trim() || "new");
  /** @param {string} key */
  const valueOf = (key) => fields.find((f) => f.control.name === key)?.control.value;

  function reveal() {
    const choices = [valueOf("databricks.auth.type"), valueOf("staging") || "volume"];
    // One that was saved through the API can have credentials and no sign-in method.
    for (const f of fields) f.element.hidden = !(f.shownFor?.some((choice) => choices.includes(choice)) ?? true) && !f.control.value;
  }

  /** What the form has no field for stays as it was saved. */
  function settings() {
    const all = { ...saved[picker.value]?.settings, ...Object.fromEntries(fields.map((f) => [f.control.name, f.control.value.trim()])) };
    return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
  }

  /** @param {string} which */
  function open(which) {
    fill(picker, [...Object.keys(saved), ""].map((value) => h("option", { value }, value || "New connection")));
    picker.value = name.value = which;
    for (const { control } of fields) control.value = saved[which]?.settings[control.name] ?? "";
    for (const { control } of fields) if (control instanceof HTMLSelectElement && control.selectedIndex < 0) control.selectedIndex = 0;
    remove.hidden = !which;
    fill(outcome);
    reveal();
  }

  async function save() {
    const which = name.value.trim();
    try {
      if (!which) throw new Error("Give the connection a name.");
      await saveSettings(route(), settings(), which === picker.value ? saved[which] : undefined);
      saved[which] = await readSettings(route(), signal);
      open(which);
      toast("good", `Saved ${which}`);
    } catch (error) {
      fill(outcome, failure("The connection was not saved", error));
    }
  }

  const remove = button("Delete", () => ask(`Delete ${picker.value}?`, h("p", {}, "Its settings and secrets are forgotten."), "Delete", async () => {
    await call("DELETE", routeOf(picker.value));
    delete saved[picker.value];
    open("");
  }), { class: "quiet" });
  picker.onchange = () => open(picker.value);
  for (const { control } of fields.filter((f) => f.control instanceof HTMLSelectElement)) {
    const ownChoices = [...control.querySelectorAll("option")].map((option) => option.value || (control.name === "staging" ? "volume" : ""));
    control.onchange = () => {
      for (const f of fields) if (f.shownFor?.some((choice) => ownChoices.includes(choice))) f.control.value = "";
      reveal();
    };
  }
  open(chosen);

  const element = card("1. Connection", [remove, picker], h("div", { class: "stack pad" },
    h("div", { class: "fields" }, field("Name", name, "Connectors refer to it by this."), fields.map((f) => f.element)),
    h("div", { class: "row" }, button("Test connection", () => showCheck(outcome, `${route()}/check`, settings(), signal)), button("Save connection", save)),
    outcome));
  return { element, chosen: () => picker.value, unsaved: () => !picker.value && Object.keys(settings()).length > 0 };
}
