"""A small service on Lacuna: it lends money, and keeps a read model that forgets."""

import json
import os
import subprocess
import sys
import time
import uuid

import grpc
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key

from lacuna.v1 import admin_pb2, admin_pb2_grpc, consumer_pb2, consumer_pb2_grpc, ledger_pb2, ledger_pb2_grpc

GRANTED = "loan.granted"
# INTERNAL is how a call ends that a proxy has cut off.
AWAY_OR_BUSY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.INTERNAL)

addr = os.environ["LOANS_ADDR"]
# The pings end a stream whose daemon has vanished without a word.
options = [("grpc.keepalive_time_ms", 30_000), ("grpc.http2.max_pings_without_data", 0)]
if addr.rpartition(":")[0] in ("127.0.0.1", "[::1]", "localhost"):
    channel = grpc.insecure_channel(addr, options)
else:
    channel = grpc.secure_channel(addr, grpc.ssl_channel_credentials(), options)
auth = [("authorization", "Bearer " + os.environ["LOANS_TOKEN"])]
admin = admin_pb2_grpc.AdminServiceStub(channel)
ledger = ledger_pb2_grpc.LedgerServiceStub(channel)
consumers = consumer_pb2_grpc.ConsumerServiceStub(channel)


def call(method, request):
    """Sends the very same request again, for 30 seconds, while the daemon is away or busy."""
    deadline = time.monotonic() + 30
    while True:
        try:
            return method(request, metadata=auth)
        except grpc.RpcError as error:
            if error.code() not in AWAY_OR_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(1)


def reason_of(error):
    return dict(error.trailing_metadata() or ()).get("lacuna-reason")


def grant_of(fact):
    """Returns what is left of a grant. That is None if nothing is, or if the fact is no grant."""
    if any(piece.damaged for piece in (fact, fact.payload, fact.remainder, fact.stream_name, fact.actor)):
        raise RuntimeError(f"entry {fact.seq} is damaged")
    if fact.type != GRANTED:
        return None
    if fact.HasField("remainder"):
        return json.loads(fact.remainder.data)
    if fact.payload.HasField("erased"):
        return None
    return json.loads(fact.payload.data)


# Lending


def lend(account, amount, guarantor):
    """Asks the officer, and appends her decision with what she was shown and her signature."""
    if not account or not amount.isdecimal() or not 0 < int(amount) < 2**31:
        sys.exit("loans: give an account, and as the amount a whole number from 1 to 2147483647")
    with open(os.environ["LOANS_KEY"], "rb") as file:
        key = load_pem_private_key(file.read(), password=None)
    ledger_id = call(admin.GetStatus, admin_pb2.GetStatusRequest()).ledger_id
    while True:
        owed, revision = balance(account)
        view = f"The account owes {owed}. Lend {int(amount)} more?"
        print(view, flush=True)
        if sys.stdin.readline().strip() != "yes":
            sys.exit("loans: nothing was lent")
        fact = ledger_pb2.NewFact(
            id=str(uuid.uuid4()),  # with an id, a retry cannot lend twice
            stream=account,
            type=GRANTED,
            expected_revision=revision,
            media_type="application/json",
            payload=json.dumps({"amount": int(amount), "guarantor": guarantor}).encode(),
            personal=[ledger_pb2.PersonalField(subject=guarantor, pointer="/guarantor")],
            actor=os.environ["LOANS_OFFICER"],
            view=view.encode(),
        )
        fact.signature.public_key = key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        fact.signature.signature = key.sign(statement(ledger_id, fact))
        try:
            response = call(ledger.Append, ledger_pb2.AppendRequest(facts=[fact]))
        except grpc.RpcError as error:
            if reason_of(error) == "STALE_REVISION":
                continue  # she decided on a balance that no longer holds, so she is asked again
            raise
        print(f"Lent, in fact {response.receipts[0].seq}.")
        return


def balance(account):
    """Asks the ledger, since the read model may lag."""
    owed = 0
    revision = 0
    request = ledger_pb2.ReadRequest(filter=ledger_pb2.Filter(stream=account), payloads=True)
    for page in ledger.Read(request, metadata=auth):
        for fact in page.entries:
            grant = grant_of(fact)
            if grant is not None:
                owed += grant["amount"]
            revision = fact.revision
    return owed, revision


def statement(ledger_id, fact):
    """Returns the text that an actor signs, for a fact with no times, links, engine commit or projection."""
    return f"""lacuna-statement/1
ledger={ledger_id.hex()}
id={fact.id}
stream={fact.stream}
type={fact.type}
valid-from=
valid-to=
derived-from=
supersedes=0
engine-commit=
payload=blake3:{blake3(fact.payload)}
view=blake3:{blake3(fact.view)}
projection=
""".encode()


def blake3(data):
    """Debian has BLAKE3 only as a program. With PyPI's package this is blake3.blake3(data).hexdigest()."""
    return subprocess.run(["b3sum", "--no-names"], input=data, stdout=subprocess.PIPE, check=True).stdout.decode().strip()


# The read model. It has each loan under the seq that it came from, which is how erasures list it.


def follow(path):
    if not os.path.exists(path):
        # A consumer speaks for one copy of the data. So a new file gets a new one, which starts from the beginning.
        save(path, {"consumer": f"loans-{uuid.uuid4()}", "next": 0, "origin": "", "loans": {}})
    name = load(path)["consumer"]
    while True:
        try:
            consume(path, name)
        except grpc.RpcError as error:
            if error.code() not in AWAY_OR_BUSY and reason_of(error) not in ("READER_REPLACED", "RESTORED"):
                raise
            print("loans: reading again after:", error.details(), file=sys.stderr)
        time.sleep(1)


def consume(path, name):
    call(consumers.CreateConsumer, consumer_pb2.CreateConsumerRequest(name=name, filter=ledger_pb2.Filter(type=GRANTED)))
    # The file says how far it has come, so that an old copy of it is sent all that it lacks.
    model = load(path)
    position = {"from": model["next"], "origin": model["origin"]}
    request = consumer_pb2.ReadConsumerRequest(name=name, payloads=True, handles_restore=True, **position)
    responses = consumers.ReadConsumer(request, metadata=auth)
    try:
        for response in responses:
            # The file is read anew, since another process may have had the consumer meanwhile.
            model = load(path)
            handle(model["loans"], response)
            model.update(next=response.through + 1, origin=response.origin)
            save(path, model)
            # Only now: this tells the ledger that what the erasures listed is forgotten.
            done = consumer_pb2.AcknowledgeRequest(name=name, seq=response.through, origin=response.origin, reader=response.reader)
            consumers.Acknowledge(done, metadata=auth)
    finally:
        responses.cancel()  # or the next read would wait for this one


def handle(loans, response):
    if response.HasField("drop_from"):
        # A restore has lost these. Their seqs will come again, for other facts.
        for seq in [seq for seq in loans if int(seq) >= response.drop_from]:
            del loans[seq]
    for entry in response.entries:
        if entry.record.HasField("erasure"):
            forget(loans, entry.record.erasure, response.origin)
        else:
            take(loans, entry)


def take(loans, fact):
    """Replaces all that came from a fact, so a fact that is delivered twice counts once."""
    loans.pop(str(fact.seq), None)
    grant = grant_of(fact)
    if grant is not None:
        loans[str(fact.seq)] = {
            "amount": grant["amount"],
            "guarantor": grant["guarantor"],  # None once she is erased
            "account": fact.stream,  # these two are empty once that name is erased
            "officer": fact.actor.name,
            # The numbers of what can be erased by itself, while the fact stays.
            "blobs": [fact.stream_name.number, fact.actor.number, fact.payload.number],
        }


def forget(loans, erasure, origin):
    """Drops each loan that the erasure touches, and takes again what is left of it."""
    for erased in erasure.entries:
        if not erased.partly:
            loans.pop(str(erased.seq), None)
    partly = {erased.seq for erased in erasure.entries if erased.partly}
    blobs = {blob.number for blob in erasure.named}
    for seq, loan in list(loans.items()):
        if int(seq) in partly or blobs.intersection(loan["blobs"]):
            response = call(ledger.Get, ledger_pb2.GetRequest(seq=int(seq), origin=origin, payload=True))
            take(loans, response.entry)


def load(path):
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def save(path, model):
    """Replaces the file durably. The draft always has the same name, so one that a crash left cannot outlive an erasure."""
    with open(os.open(path + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as draft:
        json.dump(model, draft)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(path + ".new", path)
    folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["lend", account, amount, guarantor]:
            lend(account, amount, guarantor)
        case ["follow", path]:
            follow(path)
        case _:
            sys.exit("usage: loans.py lend ACCOUNT AMOUNT GUARANTOR, or loans.py follow FILE")
