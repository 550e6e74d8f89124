// Earlier datasets and models.
import { get } from "./api.js";
import { action, badge, h, number, soft, table } from "./dom.js";

export const modelName = (model) =>
  model.name ? `${model.name}, version ${model.version ?? "to come"}` : model.id;
export const modelLink = (model, text = modelName(model)) =>
  h("a", { href: `#/models/${model.id}` }, text);
export const datasetLink = (dataset) =>
  h("a", { href: `#/datasets/${dataset.id}` }, dataset.name ?? dataset.id);
export const state = (model) =>
  model.verdict
    ? badge(model.verdict.status)
    : badge(model.status === "ready" ? "not_applicable" : model.status);
export const brief = (text) =>
  h("code", { title: text }, text?.length > 90 ? `${text.slice(0, 90)}…` : text);

const when = (item) =>
  new Date(item.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

async function paged(path, query, names, row, items = []) {
  const page = await get(path, { ...query, limit: items.length ? 100 : 10 });
  items = [...items, ...page.items];
  if (!items.length) return soft("None yet.");
  const more = async () =>
    list.replaceWith(await paged(path, { ...query, cursor: page.next_cursor }, names, row, items));
  const list = h(
    "div",
    {},
    table(names, items.map(row)),
    page.next_cursor && action("Show more", more),
  );
  return list;
}

export const modelList = (query = {}) =>
  paged(
    "v1/models",
    { ...query, view: "brief" },
    ["Model", "Verdict", "Formula", "Fitted"],
    (model) => [
      [modelLink(model), model.aliases.map((alias) => [" ", badge("alias", alias)])],
      state(model),
      brief(model.formula),
      when(model),
    ],
  );

export const datasetList = () =>
  paged("v1/datasets", {}, ["Dataset", "Rows", "Columns", "Stored"], (dataset) => [
    datasetLink(dataset),
    number(dataset.n_rows),
    number(dataset.columns.length),
    when(dataset),
  ]);
