// A name's versions, and their comparison.
import { get, post } from "./api.js";
import { form, h, notices, number, section, soft, table, tick, ticked } from "./dom.js";
import { brief, modelLink, state } from "./lists.js";

const BASES = {
  held_out: "rows that none of them was fitted on",
  leave_one_out: "rows, each left out in turn",
  cross_validation: "rows, by cross-validation",
  forward: "rows, each predicted from earlier ones",
};

export async function versions(model) {
  const { items } = model.name
    ? await get("v1/models", { name: model.name, status: "ready", view: "brief", limit: 20 })
    : { items: [] };
  if (!items.some((each) => each.id === model.id)) items.push(model);
  if (items.length < 2) return null;
  const own = items.findIndex((each) => each.id === model.id);
  const boxes = items.map((each, at) =>
    tick(
      at === own
        ? `Version ${each.version} (this one)`
        : modelLink(each, `Version ${each.version}`),
      {
        value: `${each.name}:${each.version}`,
        checked: at === own || at === (items[own + 1] ? own + 1 : own - 1),
      },
    ),
  );
  const rows = items.map((each, at) => [boxes[at], state(each), brief(each.formula)]);
  return section(
    "Versions",
    form(
      "Compare",
      () => compare(ticked(boxes), model.dataset_id),
      table(["Compare", "Verdict", "Formula"], rows),
    ),
  );
}

async function compare(models, dataset_id) {
  const found = await post("v1/comparisons", { models, dataset_id });
  const ranked = found.models.sort((first, second) => first.rank - second.rank);
  const rows = ranked.map((each) => [
    each.ref,
    ...[each.metrics.rmse, each.metrics.mae, each.metrics.r_squared, each.n_terms].map(number),
  ]);
  return [
    h("p", { class: "answer" }, found.recommendation.message),
    table(["Model", "Root mean squared error", "Mean absolute error", "R²", "Coefficients"], rows),
    soft(`In the target's units, on ${number(found.n_common)} ${BASES[found.basis]}.`),
    notices(found.warnings.filter((each) => each.code !== "likelihoods_not_comparable")),
  ];
}
