// Runs SQL in Perfetto's own trace processor, as its web interface is built: node perfetto_query.js FOLDER TRACE SQL...
// Prints the rows of all the queries as JSON. An integer is {"integer": "DIGITS"}, since times do not fit in a double.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, tracePath, ...queries] = process.argv.slice(2);
const APPEND = 1, FINALIZE = 2, QUERY = 3;
const CELL_INTEGER = 2, CELL_REAL = 3, CELL_STRING = 4;

function varint(value) {
  const bytes = [];
  for (; value >= 128; value >>>= 7) bytes.push(value % 128 + 128);
  return Buffer.from([...bytes, value]);
}

const numberField = (field, value) => Buffer.concat([varint(field * 8), varint(value)]);
const bytesField = (field, bytes) => Buffer.concat([varint(field * 8 + 2), varint(bytes.length), bytes]);

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  varint() {
    let value = 0n;
    for (let shift = 0n, more = true; more; shift += 7n) {
      const byte = this.bytes[this.at++];
      value += BigInt(byte % 128) << shift;
      more = byte >= 128;
    }
    return value;
  }

  take(size) {
    this.at += size;
    return this.bytes.subarray(this.at - size, this.at);
  }
}

// Gives a function from a field's number to the list of its values. Only numbers and bytes occur here.
function decode(bytes) {
  const fields = new Map();
  for (const reader = new Reader(bytes); reader.at < bytes.length;) {
    const key = Number(reader.varint());
    const value = key % 8 === 0 ? reader.varint() : reader.take(Number(reader.varint()));
    fields.set(key >> 3, [...fields.get(key >> 3) ?? [], value]);
  }
  return (field) => fields.get(field) ?? [];
}

function check([error]) {
  if (error?.length) throw new Error(error.toString());
}

function cellsOf(batch) {
  const joined = (field) => Buffer.concat(batch(field));
  const integers = new Reader(joined(2));
  const reals = new Reader(joined(3));
  const strings = joined(5).toString().split("\0").reverse();
  const read = {
    [CELL_INTEGER]: () => ({ integer: BigInt.asIntN(64, integers.varint()).toString() }),
    [CELL_REAL]: () => reals.take(8).readDoubleLE(),
    [CELL_STRING]: () => strings.pop(),
  };
  return [...joined(1)].map((kind) => read[kind]?.() ?? null);
}

// The engine is written for a web worker.
function loadEngine() {
  Object.assign(globalThis, { self: globalThis, location: { href: "file:///" }, importScripts() {} });
  globalThis.XMLHttpRequest = class {
    open(_method, url) { this.file = path.join(folder, path.basename(url)); }
    send() { this.response = fs.readFileSync(this.file); }
  };
  console.warn = () => {};
  vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));
}

function connect() {
  const received = [];
  const port = { postMessage: (bytes) => received.push(Buffer.from(bytes)) };
  let sequence = 0;
  globalThis.onmessage({ data: port });
  return (method, ...parts) => {
    port.onmessage({ data: bytesField(1, Buffer.concat([numberField(1, ++sequence), numberField(2, method), ...parts])) });
    return decode(Buffer.concat(received.splice(0)))(1).map(decode);
  };
}

function rowsOf(call, sql) {
  const results = call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql)))).map((reply) => decode(reply(203)[0]));
  results.forEach((result) => check(result(2)));
  const width = results[0](1).length;
  const cells = results.flatMap((result) => result(3).map(decode).flatMap(cellsOf));
  return Array.from({ length: cells.length / width }, (_, row) => cells.slice(row * width, (row + 1) * width));
}

loadEngine();
setTimeout(() => {
  const call = connect();
  check(decode(call(APPEND, bytesField(101, fs.readFileSync(tracePath)))[0](201)[0])(2));
  call(FINALIZE);
  console.log(JSON.stringify(queries.map((sql) => rowsOf(call, sql))));
});
