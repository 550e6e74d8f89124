// A form built from a model's /schema.
import { post } from "./api.js";
import { box, field, form, h, notices, number, problem, select, soft } from "./dom.js";

export function predictForm(path, schema) {
  const inputs = Object.entries(schema.properties).map(([name, property]) => ({
    name,
    ...inputFor(name, property),
  }));

  async function predict() {
    for (const { control, element } of inputs) {
      control.ariaInvalid = null;
      element.querySelector(".error")?.remove();
    }
    const rows = [Object.fromEntries(inputs.map(({ name, value }) => [name, value()]))];
    try {
      const usual = await post(`${path}/predict`, { rows }, { interval: "prediction" });
      // A model without standard errors still has an adaptive interval.
      return answer(
        usual.lower[0] === null
          ? await post(`${path}/predict`, { rows }, { interval: "adaptive" })
          : usual,
      );
    } catch (error) {
      const cause = inputs.find(({ name }) => name === error.cells?.[0]?.column);
      if (!cause) throw error;
      cause.control.ariaInvalid = "true";
      cause.element.append(problem(error));
      cause.control.focus();
    }
  }

  return form(
    "Predict",
    predict,
    box(
      "fields",
      inputs.map(({ element }) => element),
    ),
  );
}

/** Text goes as it was typed, for the service to read or refuse. */
function inputFor(name, property) {
  const [example] = property.examples;
  const choices = property.enum ?? ([property.type].flat().includes("boolean") && [true, false]);
  if (choices) {
    const control = select(
      choices.map((choice, at) => [at, String(choice ?? "(missing)")]),
      choices.indexOf(example),
    );
    return { control, element: field(name, control), value: () => choices[control.value] };
  }
  const control = h("input", {
    value: example,
    type: property.format === "date" ? "date" : "text",
  });
  const range = property["x-training-range"]?.map((end) =>
    typeof end === "number" ? number(end) : end,
  );
  const element = field(
    name,
    control,
    range ? `Seen from ${range[0]} to ${range[1]}` : property.description,
  );
  if (property["x-levels"]) {
    control.setAttribute("list", `${control.id}-levels`);
    element.append(
      h(
        "datalist",
        { id: `${control.id}-levels` },
        property["x-levels"].map((value) => h("option", { value })),
      ),
    );
  }
  const isNumber = () => typeof example === "number" && Number.isFinite(Number(control.value));
  return {
    control,
    element,
    value: () =>
      control.value.trim() === "" ? null : isNumber() ? Number(control.value) : control.value,
  };
}

function answer({ predictions, lower, upper, estimate, warnings }) {
  const interval =
    lower[0] !== null &&
    `; 95% of such rows fall between ${number(lower[0])} and ${number(upper[0])}`;
  return [
    h("p", { class: "answer" }, h("output", {}, number(predictions[0]))),
    soft(`That is the ${estimate}`, interval, "."),
    notices(warnings),
  ];
}
