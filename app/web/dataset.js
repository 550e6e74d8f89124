// A dataset: how it was read, and the form that fits it.
import { get } from "./api.js";
import {
  action,
  badge,
  box,
  copyLink,
  folded,
  form,
  h,
  notices,
  number,
  outlet,
  run,
  section,
  select,
  soft,
  table,
} from "./dom.js";
import { fitForm } from "./fit.js";
import { modelList } from "./lists.js";
import { files, readAgain, readingFields, withListed } from "./reading.js";

const TYPES = [
  ["number", "Number"],
  ["category", "Category"],
  ["boolean", "Yes or no"],
  ["datetime", "Date"],
];
const SETTLING = {
  ambiguous_number: [
    ["Commas mark decimals", { decimal: "," }],
    ["Points mark decimals", { decimal: "." }],
  ],
  ambiguous_date: [
    ["The day comes first", { date_order: "dmy" }],
    ["The month comes first", { date_order: "mdy" }],
  ],
};

export async function datasetView(reference) {
  const dataset = await get(`v1/datasets/${reference}`);
  const [{ rows }, models] = await Promise.all([
    get(`v1/datasets/${dataset.id}/rows`, { limit: 5 }),
    modelList({ dataset_id: dataset.id }),
  ]);
  const names = dataset.columns.map((column) => column.name);
  const unsettled = dataset.columns.filter((column) => column.type === "unresolved");
  const columns = table(
    ["Column", "Read as", "Missing", "First values"],
    dataset.columns.map((column) => columnRow(dataset, column, rows)),
  );
  const [fields, options] = readingFields(dataset.options);
  return [
    box("title", h("h1", {}, dataset.name ?? dataset.id), copyLink()),
    soft(`${number(dataset.n_rows)} rows and ${number(names.length)} columns`),
    section(
      "How it was read",
      unsettled.map((column) => question(dataset, column)),
      notices(
        dataset.warnings.filter((each) => !unsettled.some((column) => column.name === each.column)),
      ),
      names.length > 15 ? folded(`All ${number(names.length)} columns`, columns) : columns,
      files.has(dataset.id) &&
        folded(
          "Read it another way",
          form("Read it again", (report) => readAgain(dataset, options(), report), fields),
        ),
    ),
    section("Fit a model", fitForm(dataset)),
    section("Models of this dataset", models),
  ];
}

const asType = (dataset, column, type) =>
  withListed(dataset.options, "types", `${column.name}:${type}`);

function columnRow(dataset, column, rows) {
  const place = outlet();
  const choices = column.type === "unresolved" ? [["unresolved", "Not settled"], ...TYPES] : TYPES;
  // A button does the change, since arrow keys would otherwise make one at each step.
  const apply = () =>
    run(place, (report) => readAgain(dataset, asType(dataset, column, type.value), report));
  const offer = () =>
    place.replaceChildren(
      type.value === column.type ? "" : h("button", { type: "button", onclick: apply }, "Change"),
    );
  const type = select(choices, column.type, {
    "aria-label": `Type of ${column.name}`,
    onchange: offer,
  });
  const values = rows.map((row) => String(row[column.name] ?? "–").slice(0, 30));
  return [
    column.name,
    [type, place],
    number(column.n_missing),
    h("span", { class: "soft" }, values.join(" · ")),
  ];
}

/** The service's message, with a button for each way out that it names. */
function question(dataset, column) {
  const warning = dataset.warnings.find((each) => each.column === column.name) ?? {
    message: "It cannot be read as one type.",
  };
  const ways = (SETTLING[warning.code] ?? []).map(([label, option]) => [
    label,
    { ...dataset.options, ...option },
  ]);
  const code = /na_values=(\S+) if/.exec(warning.message)?.[1];
  if (code) ways.push([`${code} means missing`, withListed(dataset.options, "na_values", code)]);
  for (const [type, label] of TYPES) {
    if (warning.message.includes(`types=${column.name}:${type}`))
      ways.push([`Read as ${label.toLowerCase()}`, asType(dataset, column, type)]);
  }
  return box(
    "panel warn",
    h("h3", {}, column.name, " ", badge("warn", "Needs your answer")),
    h("p", {}, warning.message),
    box(
      "actions",
      ways.map(([label, options]) =>
        action(label, (report) => readAgain(dataset, options, report)),
      ),
    ),
  );
}
