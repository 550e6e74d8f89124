// Prints Ajv's complaints about the examples and ranges of the row schema at a URL.
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const schema = await (await fetch(process.argv[2])).json();
const ajv = addFormats(new Ajv({ allErrors: true, keywords: ["x-levels", "x-training-range"] }));
const complaints = [schema, ...Object.values(schema.properties)].flatMap((part) =>
  [...part.examples, ...(part["x-training-range"] ?? [])].flatMap((value) =>
    ajv.validate(part, value) ? [] : [`${part.title}: ${ajv.errorsText()}`],
  ),
);
console.log(JSON.stringify(complaints));
