import createClient from "openapi-fetch";
import type { operations, paths } from "./schema.js";

declare const process: { argv: string[] };
const origin = process.argv[2];
const client = createClient<paths>({ baseUrl: origin });

const file = new File(["area,price\n50,110\n60,130\n80,170\n90,190\n"], "houses");
const upload = await client.POST("/v1/datasets", {
  body: { file },
  bodySerializer: () => {
    const form = new FormData();
    form.append("file", file);
    return form;
  },
});
const plain = await client.POST("/v1/models", {
  body: { dataset_id: "houses", target: "price", name: "house-prices" },
});

const fit = await client.POST("/v1/models", {
  body: { dataset_id: "houses", formula: "price ~ area", penalty: { kind: "lasso", alpha: "cv" } },
});
export const slope: number | null | undefined = fit.data?.coefficients?.[1].estimate;
export const code: string | undefined = fit.error?.code;

const path = { ref: "house-prices" };
const checks = await client.GET("/v1/models/{ref}/assumptions", { params: { path } });
const remedy = checks.data?.checks[0].remedies[0]?.request;
if (remedy) await client.POST("/v1/models", { body: remedy });

const answer = await client.POST("/v1/models/{ref}/predict", {
  params: { path, query: { interval: "adaptive" } },
  body: { rows: [{ area: 100 }] },
});
type Answer = operations["predict"]["responses"][200]["content"]["application/json"];
export const first = (answer: Answer): number | null => answer.predictions[0];

// @ts-expect-error An option that does not exist is caught.
await client.POST("/v1/models", { body: { dataset_id: "houses", covariance: "HC9" } });

console.log(JSON.stringify([upload.data?.n_rows, plain.data?.status, answer.data]));
