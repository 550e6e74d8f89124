// Uploads, fits and predicts with Node's own fetch. Prints each reply.
async function post(path, body, headers) {
  const reply = await fetch(process.argv[2] + path, { method: "POST", body, headers, duplex: "half" });
  console.log(await reply.text());
}

const table = new Blob(["x,y\n" + "0,1\n1,3\n2,5\n".repeat(50_000)]);
const packed = table.stream().pipeThrough(new CompressionStream("gzip"));
await post("/v1/datasets?name=node", packed, { "Content-Encoding": "gzip" });
await post("/v1/models", JSON.stringify({ dataset_id: "node", name: "node", target: "y", diagnose: false }));
await post("/v1/models/node/predict", JSON.stringify({ x: 10 }));
