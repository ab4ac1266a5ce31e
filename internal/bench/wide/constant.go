package wide

// The probes here have a constant job, and can be repeated: {n} is new in each round.
// {old} is an entry in the middle of the ledger, which may be erased.

var commands = []probe{
	{call: "lacuna version"},
	{call: "lacuna status", want: field("key", "key")},
	{call: "lacuna console", want: "/console/link/"},
	{
		call: "lacuna append", facts: 1, want: field("claim", "claim"),
		more: "--stream command-{n} --type wide.left --subject command-{n} --derived-from {fact} {dir}/payload.json",
	},
	{call: "lacuna import", more: "{dir}/rows.jsonl --stream import-{n} --type wide.imported --id-from import-{n}-{row}", facts: importedRows},
	{call: "lacuna blob put", more: "{dir}/payload.json", want: field("claim", "upload")},
	{call: "lacuna blob cancel {upload}"},
	{call: "lacuna blob get {claim}", want: "amount"},
	{call: "lacuna cat {fact}", want: "wide-needle"},
	{call: "lacuna show {old}"},
	{call: "lacuna log --stream", more: "wide --payloads", want: "wide-needle"},
	{call: "lacuna log --subject", more: "stayer", want: "wide.kept"},
	{call: "lacuna log --type", more: "wide.kept", want: "wide.kept"},
	{call: "lacuna log --derived-from", more: "{fact}", want: "wide.left"},
	{call: "lacuna log --known-at", more: "2100-01-01 --valid-at 2100-01-01 --stream wide", want: "wide.kept"},
	{call: "lacuna log --from", more: "{old} --limit 20", want: `"seq"`},
	{call: "lacuna log --reverse", more: "--limit 20", want: `"seq"`},
	{call: "lacuna checkpoint"},
	{call: "lacuna prove {old}"},
	{call: "lacuna prove {fact} --disclose", save: "proof"},
	{call: "lacuna check", more: "{dir}/proof --key {key}"},
	{call: "lacuna export --subject", more: "stayer --out {dir}/wide.jsonl"},
	{call: "lacuna hold place", more: "--subject command-{n} --reason benchmark", want: field("seq", "hold")},
	{call: "lacuna hold list", want: `"seq"`},
	{call: "lacuna hold release {hold}", more: "--reason benchmark"},
	{call: "lacuna retention set", more: "wide --type wide.kept --erase-after 1s"},
	{call: "lacuna retention list", want: "wide.kept"},
	{call: "lacuna retention run --dry-run", more: "wide"},
	{call: "lacuna retention remove", more: "wide --type wide.kept --reason benchmark --yes"},
	{call: "lacuna approvals"},
	{call: "lacuna erase --dry-run --cascade --stream", more: "wide --reason benchmark"},
	{call: "lacuna erase --subject", more: "command-{n} --reason benchmark --yes", want: field("erasure", "erasure"), erased: 1},
	{call: "lacuna certificate {erasure}"},
	{call: "lacuna token create", more: "--name command-{n} --role reader"},
	{call: "lacuna token list"},
	{call: "lacuna keys status"},
	{call: "lacuna token revoke", more: "command-{n}"},
}

const caughtUp = `"caught_up":\s*true`

var routes = []probe{
	{call: "GET /healthz"},
	{call: "GET /metrics"},
	{call: "GET /log/default/checkpoint"},
	{call: "GET /log/default/tile/0/000"},
	{call: "GET /log/default/tile/entries/000"},
	{call: "GET {api}/status"},
	{call: "GET {api}/activity"},
	{call: "GET {api}/keys"},

	{call: "POST {api}/facts", more: `{"facts": [{"stream": "route-{n}", "type": "wide.left", "subjects": ["route-{n}"], "payload_json": {n}}]}`, facts: 1},
	{call: "POST {api}/facts/raw?stream=raw&type=wide.raw", more: "{n}", facts: 1},
	{call: "POST {api}/blobs", more: "{n}", want: `claim:(?P<claim>[0-9a-f]+)`},
	{call: "GET {api}/blobs/{claim}"},
	{call: "POST {api}/blobs", more: "{n}", want: `"claim": *"(?P<upload>[^"]+)"`, untimed: true},
	{call: "POST {api}/blobs/cancel", more: `{"claim": "{upload}"}`},
	{call: "POST {api}/pipe", more: `{"calls": [{"tag": 1, "get": {"seq": {fact}}}]}`, want: "wide.kept"},
	{call: "GET {api}/entries/{old}"},
	{call: "GET {api}/entries/{fact}/payload", want: "wide-needle"},
	{call: "GET {api}/entries/{fact}/remainder", want: "wide-needle"},
	{call: "GET {api}/entries/{fact}/view"},
	{call: "GET {api}/entries/{fact}/projection"},
	{call: "GET {api}/entries?from={old}&limit=20", want: `"seq"`},
	{call: "POST {api}/entries/read", more: `{"filter": {"subject": "stayer"}, "payloads": true}`, want: "wide.kept"},
	{call: "POST {api}/outlines/entries", more: `{"read": {"reverse": true, "limit": 20}}`, want: `"seq"`},
	{call: "GET {api}/subscription?filter.stream=wide", want: caughtUp, endless: true},
	{call: "POST {api}/subscription", more: `{"filter": {"subject": "stayer"}}`, want: caughtUp, endless: true},

	{call: "GET {api}/checkpoint"},
	{call: "GET {api}/consistency?old_size={old}&new_size={fact}"},
	{call: "GET {api}/tile?path=tile/0/000"},
	{call: "GET {api}/chain/entries?from=100&to=200"},
	{call: "GET {api}/entries/{old}/proof"},
	{call: "GET {api}/entries/{old}/proof/raw"},
	{call: "POST {api}/entries/{fact}/disclosure", more: `{}`},
	{call: "POST {api}/entries/{fact}/disclosure/raw"},
	{call: "POST {api}/exports", more: `{"stream": "wide"}`, want: "wide.kept"},

	{call: "POST {api}/holds", more: `{"stream": "route-{n}", "reason": "benchmark"}`, want: field("seq", "hold")},
	{call: "GET {api}/holds", want: `"seq"`},
	{call: "POST {api}/holds/{hold}/release", more: `{"reason": "benchmark"}`},
	{call: "POST {api}/retentions", more: `{"rule": {"policy": "route", "type": "wide.raw", "keep_for_seconds": {n}}}`},
	{call: "GET {api}/retentions", want: "wide.raw"},
	{call: "POST {api}/retentions/remove", more: `{"policy": "route", "type": "wide.raw", "reason": "benchmark"}`},
	{call: "GET {api}/approvals"},
	{call: "POST {api}/erasures/plan", more: `{"erasure": {"subject": "stayer"}}`},
	{call: "POST {api}/erasures", more: `{"erasure": {"stream": "route-{n}", "reason": "benchmark"}}`, want: field("seq", "erasure"), erased: 1},
	{call: "GET {api}/erasures", want: complete},
	{call: "GET {api}/outlines/erasures", want: complete},
	{call: "POST {api}/erasures/find", more: `{"find": "benchmark", "limit": 20}`, want: complete},
	{call: "GET {api}/erasures/{erasure}", want: complete},
	{call: "GET {api}/erasures/{erasure}/certificate"},
	{call: "GET {api}/erasures/{erasure}/certificate/raw"},

	{call: "POST {api}/tokens", more: `{"name": "route-{n}", "roles": ["ROLE_READER"]}`},
	{call: "GET {api}/tokens"},
	{call: "POST {api}/tokens/revoke", more: `{"name": "route-{n}"}`},
	{call: "POST {api}/console/links", more: `{}`, want: `/console/link/(?P<link>[^"]+)`},
}

const (
	// kept is a redirect to what the session keeps of a search or a plan.
	kept = `^/console/(search|erase|erasures/found)/(?P<target>\S+)`
	home = `^/console/\n`
)

var signIn = []probe{
	{call: "POST /console/sign-in", more: "token={token}", want: home},
	{call: "GET /console/", want: `name="form_key" value="(?P<formkey>[^"]+)`},
}

var pages = []probe{
	{call: "GET /console/assets/base.css"},
	{call: "GET /console/link/{link}"},
	{call: "POST /console/link/{link}", want: home},
	{call: "GET /console/sign-in"},
	signIn[0], signIn[1],
	{call: "GET /console/verification"},
	{call: "GET /console/checkpoint"},

	{call: "GET /console/entries"},
	{call: "POST /console/search", more: "kind=subject&text=stayer", want: kept},
	{call: "GET /console/search/{target}", want: "wide.kept"},
	{call: "GET /console/entries/{old}"},
	{call: "GET /console/entries/{old}/proof"},
	{call: "GET /console/entries/{fact}", want: "wide-needle"},
	{call: "GET /console/entries/{fact}/stream", want: "wide.kept"},
	{call: "GET /console/entries/{fact}/derived", want: "wide.left"},
	{call: "GET /console/entries/{fact}/view", want: "seen"},
	{call: "GET /console/entries/{fact}/file/payload", want: "wide-needle"},
	{call: "POST /console/entries/{fact}/disclosure"},

	leaver,
	{call: "POST /console/holds", more: "kind=subject&text=leaver-{n}&reason=benchmark", want: `^/console/holds`},
	{call: "GET /console/holds", want: `/console/holds/(?P<hold>\d+)/release`},
	{call: "POST /console/holds/{hold}/release", more: "release_reason=benchmark", want: `^/console/holds`},
	{call: "POST /console/retention", more: "policy=page&type=wide.raw&rule=keep&days={n}", want: `^/console/retention`},
	{call: "GET /console/retention", want: "wide.raw"},
	{call: "GET /console/erase"},
	{call: "POST /console/erase", more: "kind=subject&text=leaver-{n}", want: kept},
	{call: "GET /console/erase/{target}", want: `name="plan" value="(?P<plan>[^"]+)`},
	{call: "POST /console/erase/{target}", more: "plan={plan}&understood=on&reason=benchmark", want: `^/console/erasures/(?P<erasure>\d+)`, erased: 1},
	{call: "GET /console/erasures/{erasure}"},
	{call: "GET /console/certificates/{erasure}"},
	{call: "GET /console/erasures"},
	{call: "POST /console/erasures", more: "kind=text&text=benchmark", want: kept},
	{call: "GET /console/erasures/found/{target}", want: `/console/erasures/\d`},
	{call: "POST /console/sign-out", want: `^/console/sign-in\n`},
}
