// The start: a place to drop a file, and what came before.
import { folded, h, outlet, run, section, soft } from "./dom.js";
import { datasetList, modelList } from "./lists.js";
import { readingFields, upload } from "./reading.js";

export async function homeView() {
  const [models, datasets] = await Promise.all([modelList(), datasetList()]);
  return [
    h("h1", {}, "Fit a linear model, and learn whether to trust it"),
    dropZone(),
    section("Models", models),
    section("Datasets", datasets),
  ];
}

function dropZone() {
  const place = outlet();
  const [fields, options] = readingFields();
  let file = null;
  const take = (given) => {
    if (!(file = given ?? file)) return;
    run(place, (report) =>
      upload(file, options(), report).catch((error) => {
        again.hidden = false;
        throw error;
      }),
    );
  };
  const again = h(
    "button",
    { type: "button", hidden: true, onclick: () => take() },
    "Read it again",
  );
  const onchange = ({ target }) => {
    take(target.files[0]);
    target.value = "";
  };
  const hover = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files[0]);
  };
  const zone = h(
    "label",
    { class: "drop", ondragover: hover, ondragleave: hover, ondrop: hover },
    h("strong", {}, "Drop a table here, or choose a file"),
    soft("CSV, Excel, Parquet, Arrow or JSON, with a row for each case"),
    h("input", { type: "file", onchange }),
  );
  return [zone, place, folded("How to read it", fields, h("p", {}, again))];
}
