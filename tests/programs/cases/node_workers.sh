#!/bin/sh
# needs: apt nodejs (a worker thread, a child process on a Unix socket, and fs.watch)
cat >main.js <<'JS'
const { fork } = require("child_process");
const { once } = require("events");
const fs = require("fs");
const { setTimeout: sleep } = require("timers/promises");
const { Worker, isMainThread, parentPort } = require("worker_threads");

async function main() {
  const thread = new Worker(__filename), child = fork(__filename);
  fs.mkdirSync("inbox");
  const watcher = fs.watch("inbox");
  let value = 1;
  for (let step = 0; step < 110; step++) {
    thread.postMessage(value);
    child.send((await once(thread, "message"))[0]);
    [value] = await once(child, "message");
    fs.mkdirSync(`inbox/${step}`);
    value += Number((await once(watcher, "change"))[1]);
    if (step === 0) console.log("READY");
    await sleep(100);
  }
  console.log("CHECKSUM", value);
  watcher.close();
  child.disconnect();
  await thread.terminate();
}

let calls = 0;
const next = (value) => (value * 31 + calls++) % 1000003;
if (!isMainThread) parentPort.on("message", (value) => parentPort.postMessage(next(value)));
else if (process.send) process.on("message", (value) => process.send(next(value)));
else main();
JS
exec node main.js
