// Uploading a file, and saying how it is to be read.
import { create, remove, send } from "./api.js";
import { box, field, h, select } from "./dom.js";

/** The file behind each dataset that this page has stored, so that it can be read again. */
export const files = new Map();

export async function upload(file, options, report) {
  const dataset = await create("v1/datasets", file, report, {
    name: file.name?.slice(0, 200),
    ...options,
  });
  files.set(dataset.id, file);
  location.hash = `#/datasets/${dataset.id}`;
}

/** Without its file, a dataset's own download stands in: that still has unsettled cells as text. */
export async function readAgain(dataset, options, report) {
  const own = files.get(dataset.id);
  const stored = async () =>
    (await send(`v1/datasets/${dataset.id}/download?format=parquet`)).blob();
  await upload(own ?? (await stored()), { name: dataset.name, ...options }, report);
  if (own) await remove(`v1/datasets/${dataset.id}`).catch(() => {}); // A model may use it by now.
}

export const withListed = (options, name, entry) => ({
  ...options,
  [name]: [options[name], entry].filter(Boolean).join(","),
});

/** Returns the fields, and a way to get their values. */
export function readingFields(given = {}) {
  const text = (name, placeholder) => h("input", { name, value: given[name], placeholder });
  const choice = (name, ...choices) =>
    select([["", "As the file shows"], ...choices], given[name], { name });
  const fields = box(
    "fields",
    field("Decimal mark", choice("decimal", [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"])),
    field("Dates", choice("date_order", ["dmy", "Day first"], ["mdy", "Month first"])),
    field("Cells that mean missing", text("na_values", "-999,unknown")),
    field("Separator", text("delimiter", "semicolon")),
    field("Line of the names", text("header_row", "1"), "0 if there is none"),
    field("Sheet", text("sheet", "A name or number")),
    field("Encoding", text("encoding", "utf-8")),
  );
  const values = () =>
    Object.fromEntries(
      [...fields.querySelectorAll("[name]")].map((each) => [each.name, each.value]),
    );
  return [fields, () => ({ ...given, ...values() })];
}
