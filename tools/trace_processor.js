// Usage: node trace_processor.js FOLDER
// Serves the WebAssembly trace processor of the Perfetto UI in FOLDER on standard input and
// output, in the protocol of `trace_processor_shell --stdiod`.
'use strict';
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const folder = process.argv[2];
const bundle = path.join(folder, 'engine_bundle.js');

// The engine is built as a web worker, and these are the globals that it looks for.
const worker = {
  console: {log() {}, info() {}, warn() {}, error: console.error},
  location: {href: 'file:///'},
  WorkerGlobalScope: class {},
  importScripts() {},
  XMLHttpRequest: class {
    open(_method, url) {
      this.file = path.join(folder, path.basename(url));
    }
    send() {
      this.response = new Uint8Array(fs.readFileSync(this.file)).buffer;
    }
  },
};
// Hiding `process` keeps the engine from taking its Node path, which the bundle leaves out.
const globals = {self: worker, process: undefined, ...worker};
const start = vm.compileFunction(fs.readFileSync(bundle, 'utf8'), Object.keys(globals), {filename: bundle});
start(...Object.values(globals));

setImmediate(() => {
  const port = {postMessage: (reply) => process.stdout.write(Buffer.from(reply))};
  worker.onmessage({data: port});
  process.stdin.on('data', (data) => port.onmessage({data}));
});
