// A small service on Lacuna: it lends money, and keeps a read model that forgets.
import { createPrivateKey, createPublicKey, randomUUID, sign } from "node:crypto";
import fs from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";
import { blake3 } from "@noble/hashes/blake3";

const GRANTED = "loan.granted";
// INTERNAL is how a call ends that a proxy has cut off.
const AWAY_OR_BUSY = [grpc.status.UNAVAILABLE, grpc.status.RESOURCE_EXHAUSTED, grpc.status.INTERNAL];

// A 64-bit number comes as a string, since a Number cannot hold them all.
const protos = ["admin", "consumer", "ledger"].map((name) => `lacuna/v1/${name}.proto`);
const includeDirs = [fileURLToPath(new URL("proto", import.meta.url))];
const api = grpc.loadPackageDefinition(loader.loadSync(protos, { includeDirs, longs: String, defaults: true })).lacuna.v1;

const addr = process.env.LOANS_ADDR;
const loopback = /^(127\.0\.0\.1|\[::1\]|localhost):\d+$/.test(addr);
const credentials = loopback ? grpc.credentials.createInsecure() : grpc.credentials.createSsl();
const options = { "grpc.keepalive_time_ms": 30_000 }; // the pings end a stream whose daemon has vanished without a word
const admin = new api.AdminService(addr, credentials, options);
const ledger = new api.LedgerService(addr, credentials, options);
const consumers = new api.ConsumerService(addr, credentials, options);
const auth = new grpc.Metadata();
auth.set("authorization", `Bearer ${process.env.LOANS_TOKEN}`);

// Sends the very same request again, for 30 seconds, while the daemon is away or busy.
async function call(service, method, request) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return await promisify(service[method]).call(service, request, auth);
    } catch (error) {
      if (!AWAY_OR_BUSY.includes(error.code) || Date.now() > deadline) throw error;
      await sleep(1000);
    }
  }
}

const reasonOf = (error) => error.metadata?.get("lacuna-reason")[0];

// Returns what is left of a grant. That is null if nothing is, or if the fact is no grant.
function grantOf(fact) {
  if ([fact, fact.payload, fact.remainder, fact.streamName, fact.actor].some((piece) => piece?.damaged)) {
    throw new Error(`entry ${fact.seq} is damaged`);
  }
  if (fact.type !== GRANTED) return null;
  if (fact.remainder) return JSON.parse(fact.remainder.data);
  if (fact.payload.erased) return null;
  return JSON.parse(fact.payload.data);
}

// Lending

// Asks the officer, and appends her decision with what she was shown and her signature.
async function lend(account, amount, guarantor) {
  if (!account || !Number.isInteger(amount) || amount <= 0 || amount >= 2 ** 31) {
    throw new Error("give an account, and as the amount a whole number from 1 to 2147483647");
  }
  const key = createPrivateKey(fs.readFileSync(process.env.LOANS_KEY));
  const publicKey = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x, "base64url");
  const { ledgerId } = await call(admin, "GetStatus", {});
  const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  for (;;) {
    const { owed, revision } = await balance(account);
    const view = `The account owes ${owed}. Lend ${amount} more?`;
    console.log(view);
    const answer = await answers.next();
    if (answer.value !== "yes") throw new Error("nothing was lent");
    const fact = {
      id: randomUUID(), // with an id, a retry cannot lend twice
      stream: account,
      type: GRANTED,
      expectedRevision: revision,
      mediaType: "application/json",
      payload: Buffer.from(JSON.stringify({ amount, guarantor })),
      personal: [{ subject: guarantor, pointer: "/guarantor" }],
      actor: process.env.LOANS_OFFICER,
      view: Buffer.from(view),
    };
    fact.signature = { publicKey, signature: sign(null, statement(ledgerId, fact), key) };
    try {
      const { receipts } = await call(ledger, "Append", { facts: [fact] });
      console.log(`Lent, in fact ${receipts[0].seq}.`);
      return;
    } catch (error) {
      // If she decided on a balance that no longer holds, she is asked again.
      if (reasonOf(error) !== "STALE_REVISION") throw error;
    }
  }
}

// Asks the ledger, since the read model may lag.
async function balance(account) {
  let owed = 0;
  let revision = "0";
  for await (const page of ledger.Read({ filter: { stream: account }, payloads: true }, auth)) {
    for (const fact of page.entries) {
      owed += grantOf(fact)?.amount ?? 0;
      revision = fact.revision;
    }
  }
  return { owed, revision };
}

// Returns the text that an actor signs, for a fact with no times, links, engine commit or projection.
function statement(ledgerId, fact) {
  const fingerprint = (data) => `blake3:${Buffer.from(blake3(data)).toString("hex")}`;
  return Buffer.from(`lacuna-statement/1
ledger=${ledgerId.toString("hex")}
id=${fact.id}
stream=${fact.stream}
type=${fact.type}
valid-from=
valid-to=
derived-from=
supersedes=0
engine-commit=
payload=${fingerprint(fact.payload)}
view=${fingerprint(fact.view)}
projection=
`);
}

// The read model. It has each loan under the seq that it came from, which is how erasures list it.

async function follow(path) {
  // A consumer speaks for one copy of the data. So a new file gets a new one, which starts from the beginning.
  if (!fs.existsSync(path)) save(path, { consumer: `loans-${randomUUID()}`, next: "0", origin: "", loans: {} });
  const name = load(path).consumer;
  for (;;) {
    try {
      await consume(path, name);
    } catch (error) {
      if (!AWAY_OR_BUSY.includes(error.code) && !["READER_REPLACED", "RESTORED"].includes(reasonOf(error))) throw error;
      console.error("loans: reading again after:", error.details);
    }
    await sleep(1000);
  }
}

async function consume(path, name) {
  await call(consumers, "CreateConsumer", { name, filter: { type: GRANTED } });
  // The file says how far it has come, so that an old copy of it is sent all that it lacks.
  const { next, origin } = load(path);
  const responses = consumers.ReadConsumer({ name, payloads: true, handlesRestore: true, from: next, origin }, auth);
  try {
    for await (const response of responses) {
      // The file is read anew, since another process may have had the consumer meanwhile.
      const model = load(path);
      await handle(model.loans, response);
      save(path, { ...model, next: String(BigInt(response.through) + 1n), origin: response.origin });
      // Only now: this tells the ledger that what the erasures listed is forgotten.
      await call(consumers, "Acknowledge", { name, seq: response.through, origin: response.origin, reader: response.reader });
    }
  } finally {
    responses.on("error", () => {}); // cancelling raises one
    responses.cancel(); // or the next read would wait for this one
  }
}

async function handle(loans, response) {
  if (response.dropFrom !== undefined) {
    // A restore has lost these. Their seqs will come again, for other facts.
    for (const seq of Object.keys(loans)) {
      if (BigInt(seq) >= BigInt(response.dropFrom)) delete loans[seq];
    }
  }
  for (const entry of response.entries) {
    if (entry.record?.erasure) await forget(loans, entry.record.erasure, response.origin);
    else take(loans, entry);
  }
}

// Replaces all that came from a fact, so a fact that is delivered twice counts once.
function take(loans, fact) {
  delete loans[fact.seq];
  const grant = grantOf(fact);
  if (!grant) return;
  loans[fact.seq] = {
    amount: grant.amount,
    guarantor: grant.guarantor, // null once she is erased
    account: fact.stream, // these two are empty once that name is erased
    officer: fact.actor?.name ?? "",
    // The numbers of what can be erased by itself, while the fact stays.
    blobs: [fact.streamName, fact.actor, fact.payload].map((blob) => blob?.number ?? "0"),
  };
}

// Drops each loan that the erasure touches, and takes again what is left of it.
async function forget(loans, erasure, origin) {
  const partly = new Set();
  for (const erased of erasure.entries) {
    if (erased.partly) partly.add(erased.seq);
    else delete loans[erased.seq];
  }
  const blobs = new Set(erasure.named.map((blob) => blob.number));
  for (const [seq, loan] of Object.entries(loans)) {
    if (partly.has(seq) || loan.blobs.some((blob) => blobs.has(blob))) {
      const { entry } = await call(ledger, "Get", { seq, origin, payload: true });
      take(loans, entry);
    }
  }
}

function load(path) {
  return JSON.parse(fs.readFileSync(path));
}

// Replaces the file durably. The draft always has the same name, so one that a crash left cannot outlive an erasure.
function save(path, model) {
  fs.writeFileSync(`${path}.new`, JSON.stringify(model), { mode: 0o600 });
  sync(`${path}.new`);
  fs.renameSync(`${path}.new`, path);
  sync(dirname(path));
}

function sync(path) {
  const file = fs.openSync(path);
  try {
    fs.fsyncSync(file);
  } finally {
    fs.closeSync(file);
  }
}

const [command, ...args] = process.argv.slice(2);
if (command === "lend" && args.length === 3) await lend(args[0], Number(args[1]), args[2]);
else if (command === "follow" && args.length === 1) await follow(args[0]);
else throw new Error("usage: loans.mjs lend ACCOUNT AMOUNT GUARANTOR, or loans.mjs follow FILE");
process.exit(); // standard input may still be open
