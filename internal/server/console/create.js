// The form that creates a table.
import { call } from "./api.js";
import { ask, button, field, input, table, toast } from "./controls.js";
import { h } from "./dom.js";

const types = ["BIGINT", "INT", "STRING", "BOOLEAN", "DECIMAL(18,2)", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMP_NTZ", "BINARY", "VARIANT", "ARRAY<STRING>"];

/** @param {string} workspace its route @param {() => unknown} created */
export function createTable(workspace, created) {
  const [catalog, schema, name] = [input("catalog", { value: "main" }), input("schema"), input("table")];
  const rows = h("tbody");
  /** @type {(() => {name: string, type: string, nullable: boolean, key: boolean})[]} */
  const columns = [];

  function addColumn() {
    const n = columns.length + 1;
    const column = input(`name${n}`, { "aria-label": `Name of column ${n}` });
    const type = input(`type${n}`, { list: "types", placeholder: "STRING", "aria-label": `Type of column ${n}` });
    const nullable = h("input", { type: "checkbox", name: `nullable${n}`, checked: true, "aria-label": `Column ${n} is nullable` });
    const key = h("input", { type: "checkbox", name: `key${n}`, "aria-label": `Column ${n} is in the key` });
    key.onchange = () => {
      nullable.disabled = key.checked;
      nullable.checked &&= !key.checked;
    };
    columns.push(() => ({ name: column.value.trim(), type: type.value.trim() || "STRING", nullable: nullable.checked, key: key.checked }));
    rows.append(h("tr", {}, [column, type, nullable, key].map((control) => h("td", {}, control))));
    column.focus();
  }
  addColumn();
  addColumn();

  ask("Create a table", [
    h("div", { class: "row" }, field("Catalog", catalog), field("Schema", schema), field("Table", name)),
    h("div", { class: "card scroll picker" }, table(["Column", "Type", "Nullable", "Key"], rows)),
    h("div", { class: "row" }, button("Add column", addColumn), h("span", { class: "dim" }, "One with no name is left out.")),
    h("datalist", { id: "types" }, types.map((value) => h("option", { value }))),
  ], "Create", async () => {
    await call("POST", `${workspace}/tables`, {
      catalog: catalog.value.trim(), schema: schema.value.trim(), name: name.value.trim(),
      columns: columns.map((read) => read()).filter((c) => c.name),
    });
    toast("good", `Created ${name.value}`);
    created();
  });
}
