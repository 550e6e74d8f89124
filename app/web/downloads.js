// The report, scored files and exports.
import { create, remove, save, send } from "./api.js";
import { action, box, field, folded, form, h, notices, select } from "./dom.js";

const ADDED = ["row", "prediction", "lower", "upper"];

export function downloads(model, dataset) {
  const path = `v1/models/${model.id}`;
  const stem = model.name ? `${model.name}-${model.version}` : model.id;
  const exporting = async (query) => save(await send(`${path}/export`, { query }));

  async function score(source, report) {
    const keep = source.columns
      .map((column) => column.name)
      .filter((name) => !ADDED.includes(name));
    const scored = await create(
      `${path}/score`,
      { dataset_id: source.id, keep, on_invalid: "null" },
      report,
    );
    try {
      await save(await send(`v1/datasets/${scored.id}/download`), `${stem}-scored.csv`);
    } finally {
      await remove(`v1/datasets/${scored.id}`);
    }
    return notices(scored.warnings);
  }

  async function scoreFile(report) {
    if (!file.files[0]) throw new Error("Choose a file first.");
    const source = await create("v1/datasets", file.files[0], report);
    return [
      notices(source.warnings),
      await score(source, report).finally(() => remove(`v1/datasets/${source.id}`)),
    ];
  }

  const file = h("input", { type: "file" });
  const dialect = select([
    ["postgres", "Postgres"],
    ["duckdb", "DuckDB"],
    ["sqlite", "SQLite"],
  ]);
  const table = h("input", { value: "new_rows" });
  const sql = box("fields", field("Database", dialect), field("Table", table));
  return [
    box(
      "actions",
      dataset && action("Report", async () => save(await send(`${path}/report`), `${stem}.html`)),
      dataset && action("Scored file", (report) => score(dataset, report)),
      action("Bundle", () => exporting({ format: "bundle" })),
      action("JavaScript", () => exporting({ format: "javascript" })),
    ),
    folded(
      "SQL",
      form(
        "Download the SQL",
        () => exporting({ format: "sql", dialect: dialect.value, table: table.value }),
        sql,
      ),
    ),
    folded("Score another file", form("Score it", scoreFile, field("File to score", file))),
  ];
}
