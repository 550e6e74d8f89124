// A model: its verdict, what to do about it, and its results.
import { get, send, url } from "./api.js";
import {
  action,
  badge,
  box,
  copyLink,
  folded,
  h,
  notices,
  number,
  outlet,
  problem,
  run,
  section,
  soft,
  table,
} from "./dom.js";
import { downloads } from "./downloads.js";
import { fit } from "./fit.js";
import { datasetLink, modelName } from "./lists.js";
import { predictForm } from "./predict.js";
import { versions } from "./versions.js";

const HEADLINES = {
  pass: "It passes its checks",
  warn: "It deserves a closer look",
  fail: "Mend it before relying on it",
};
const TRUST = { pass: "yes", warn: "with care", fail: "not yet" };
const SPLITS = {
  train: "Training rows",
  test: "Test rows",
  leave_one_out: "Rows left out in turn",
};

export async function modelView(reference) {
  const model = await get(`v1/models/${reference}`);
  const title = box("title", h("h1", {}, modelName(model)), copyLink());
  if (model.status !== "ready") return [title, unfinished(model)];
  const path = `v1/models/${model.id}`;
  const [dataset, assumptions, schema, others] = await Promise.all([
    model.dataset_id && get(`v1/datasets/${model.dataset_id}`),
    model.dataset_id && get(`${path}/assumptions`),
    get(`${path}/schema`),
    versions(model),
  ]);
  const report = dataset && [" ", h("a", { href: url(`${path}/report`) }, "Read the full report")];
  return [
    title,
    h("pre", { class: "formula", tabindex: model.formula.length > 200 && 0 }, model.formula),
    soft(
      dataset
        ? [`Fitted to ${number(model.n_obs)} rows of `, datasetLink(dataset), "."]
        : "Imported, without its training rows.",
      report,
    ),
    verdictPanel(model, assumptions?.verdict ?? model.verdict, assumptions?.checks ?? []),
    model.warnings.length > 3
      ? folded(`${model.warnings.length} warnings`, notices(model.warnings))
      : notices(model.warnings),
    model.steps &&
      section(
        "How it was built",
        h(
          "ol",
          {},
          model.steps.map((step) => h("li", {}, step.description, gain(step.gain))),
        ),
      ),
    section(
      "How well it predicts",
      metrics(model),
      dataset &&
        box(
          "plots",
          plot(path, "actual_vs_predicted"),
          plot(path, model.steps && Object.keys(schema.properties).length ? "effects" : "fit"),
        ),
    ),
    others,
    section("Try a prediction", predictForm(path, schema)),
    dataset &&
      section(
        "Checks",
        assumptions.checks.map((check) => checkDetails(model, check)),
      ),
    section("Coefficients", coefficients(model)),
    section("Download", downloads(model, dataset)),
  ];
}

function unfinished(model) {
  if (model.error) return problem({ message: model.error.detail });
  const address = location.hash;
  setTimeout(
    () => address === location.hash && dispatchEvent(new HashChangeEvent("hashchange")),
    1000,
  );
  return h(
    "p",
    { class: "working" },
    `It is ${model.status}.`,
    h("progress", { value: model.progress, "aria-label": "Progress" }),
  );
}

function verdictPanel(model, verdict, checks) {
  if (!verdict) return null;
  const first = checks
    .find((check) => check.name === verdict.primary)
    ?.remedies.find((each) => each.request);
  const trust = Object.entries(verdict.trust ?? {}).map(([use, status]) => [
    " ",
    badge(status, `${use}: ${TRUST[status]}`),
  ]);
  return h(
    "section",
    { class: `panel ${verdict.status}`, id: "verdict" },
    h("h2", {}, HEADLINES[verdict.status]),
    h("p", {}, verdict.message),
    trust.length > 0 && h("p", {}, h("strong", {}, "Good for"), trust),
    first && [
      h("p", {}, h("strong", {}, "Try first. "), first.description, gain(first.gain)),
      applying(model, first, "primary"),
    ],
  );
}

const gain = (share) =>
  Boolean(share) &&
  h(
    "span",
    { class: "soft" },
    ` The error on rows left out ${share > 0 ? "falls" : "rises"} by ${(100 * Math.abs(share)).toFixed(1)}%.`,
  );

const applying = (model, remedy, kind) =>
  action(
    model.name ? "Apply as the next version" : "Apply as a new model",
    (report) => fit({ ...remedy.request, name: model.name }, report),
    { class: kind },
  );

function checkDetails(model, check) {
  const remedies = check.remedies.map((remedy) =>
    h("li", {}, remedy.description, gain(remedy.gain), remedy.request && applying(model, remedy)),
  );
  const text = h("div", {}, h("p", {}, check.message), h("ol", {}, remedies));
  const details = folded([check.title, " ", badge(check.status)], box("plots", text));
  details.addEventListener(
    "toggle",
    () => text.after(plot(`v1/models/${model.id}`, check.plot.split("/").at(-1))),
    { once: true },
  );
  return details;
}

/** An image's own request would lack the key. */
function plot(path, kind) {
  const place = outlet();
  run(place, async () => {
    const src = URL.createObjectURL(await (await send(`${path}/plots/${kind}?format=svg`)).blob());
    return h("img", {
      src,
      alt: `The ${kind.replaceAll("_", " ")} plot`,
      onload: () => URL.revokeObjectURL(src),
    });
  });
  return place;
}

function metrics(model) {
  const rows = Object.entries(model.metrics).filter(([, found]) => found);
  const cells = rows.map(([split, found]) => [
    SPLITS[split],
    ...[found.n, found.r_squared, found.rmse, found.mae].map(number),
  ]);
  return [
    table(["On", "Rows", "R²", "Root mean squared error", "Mean absolute error"], cells),
    soft(
      "Errors are in the target's own units. Rows that the fit did not see are the better guide.",
    ),
  ];
}

function coefficients(model) {
  const isInferred = model.coefficients.some((row) => row.std_error !== null);
  const tests = (row) => [
    `${number(row.conf_low)} to ${number(row.conf_high)}`,
    row.p_value !== null && row.p_value < 0.001 ? "< 0.001" : (row.p_value?.toFixed(3) ?? "–"),
  ];
  const rows = model.coefficients.map((row) => [
    row.term,
    number(row.estimate),
    ...(isInferred ? tests(row) : []),
  ]);
  const all = table(
    [
      "Term",
      "Estimate",
      ...(isInferred ? [`${number(100 * model.request.confidence)}% interval`, "p"] : []),
    ],
    rows,
  );
  return [
    soft(
      `Each estimate is the change in ${model.equation.split(" = ")[0]} for one unit of its term.`,
    ),
    rows.length > 15 ? folded(`All ${number(rows.length)}`, all) : all,
  ];
}
