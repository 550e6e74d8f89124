// The form that makes a fit's request.
import { create } from "./api.js";
import { box, field, folded, form, h, select, soft, tick, ticked } from "./dom.js";

const METHODS = {
  "Least squares": {},
  "Robust to outliers": { method: "robust" },
  "Lasso, which drops weak terms": { penalty: { kind: "lasso" } },
  "Ridge, which shrinks them": { penalty: { kind: "ridge" } },
  "Gradient descent": { method: "gradient_descent" },
};

export async function fit(request, report) {
  const address = location.hash;
  const model = await create("v1/models", request, report);
  // Whoever has gone on to another view stays there.
  if (address === location.hash) location.hash = `#/models/${model.id}`;
}

const asName = (text) =>
  text
    .replace(/\.\w+$/, "")
    .replace(/[^A-Za-z0-9._-]+/g, "-")
    .replace(/^[._-]+|-+$/g, "")
    .slice(0, 45);

export function fitForm(dataset) {
  const names = dataset.columns.map((column) => column.name);
  const numbers = dataset.columns
    .filter((column) => column.type === "number")
    .map((column) => column.name);
  const target = select(numbers.length ? numbers : names, numbers.at(-1));
  const formula = h("input", {
    class: "code",
    spellcheck: "false",
    autocapitalize: "off",
    placeholder: "log(price) ~ area + ns(age, 3) + district",
  });
  const inputs = names.map((name) => tick(name, { value: name, checked: true }));
  const name = h("input", {});
  const method = select(Object.keys(METHODS));
  const missing = select([
    ["drop", "Leave the row out"],
    ["impute", "Fill the gap"],
  ]);
  const testSize = select([
    ["0", "None"],
    ["0.2", "A fifth"],
  ]);
  const order = select([["", "None"], ...names]);
  const modes = [
    ["inputs", "Choose the inputs"],
    ["formula", "Write a formula"],
    ["auto", "Build it for me"],
  ].map(([value, label], at) => tick(label, { type: "radio", name: "mode", value, checked: !at }));
  const mode = () => ticked(modes)[0];
  const only = (wanted, element) => Object.assign(element, { modes: wanted });
  const parts = [
    only(["inputs", "auto"], field("Predict", target)),
    only(["inputs", "auto"], h("fieldset", { class: "ticks" }, h("legend", {}, "From"), inputs)),
    only(
      ["auto"],
      soft(
        "It tries curves, interactions and a transform of the target, and keeps what predicts best.",
      ),
    ),
    only(
      ["formula"],
      field("Formula", formula, "In R's notation. Put a name with spaces in `backticks`."),
    ),
  ];
  const settings = [
    only(["inputs", "formula"], field("Method", method)),
    only(["inputs", "formula"], field("Missing values", missing)),
  ];

  function update() {
    for (const part of [...parts, ...settings]) part.hidden = !part.modes.includes(mode());
    for (const input of inputs) input.hidden = input.firstChild.value === target.value;
    name.placeholder =
      [dataset.name, mode() !== "formula" && target.value]
        .filter(Boolean)
        .map(asName)
        .filter(Boolean)
        .join("-") || "model";
  }

  function request() {
    const offered = inputs.filter((input) => !input.hidden);
    // With every box ticked, the service leaves out ids and the like, and says so.
    const features = ticked(offered).length === offered.length ? null : ticked(offered);
    return {
      dataset_id: dataset.id,
      name: name.value || name.placeholder,
      test_size: Number(testSize.value),
      ...(order.value && { order_by: order.value, split: "last" }),
      ...(mode() === "formula" ? { formula: formula.value } : { target: target.value, features }),
      ...(mode() === "auto"
        ? { method: "auto" }
        : { ...METHODS[method.value], missing: missing.value }),
    };
  }

  const more = [
    settings,
    field("Rows to hold out", testSize),
    field("Order in time", order),
    field("Name", name, "Fits of one name are its versions."),
  ];
  const ways = h("fieldset", { class: "modes" }, h("legend", {}, "How"), modes);
  const whole = form(
    "Fit",
    (report) => fit(request(), report),
    ways,
    parts,
    folded("More options", box("fields", more)),
  );
  whole.addEventListener("change", update);
  update();
  return whole;
}
