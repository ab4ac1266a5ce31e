package wide

import "slices"

const (
	serve = "lacuna serve"
	// A stream of its own keeps the job of a listing the same on every ledger.
	streamFacts, importedRows = 20, 100
	// absent is in no fact, so a search for it reads them all.
	absent = "absent-from-every-fact"
)

// OnBig is the script for the big ledger. Constant jobs are timed in so many rounds.
// A number of erasures comes first, so that a page of them is as full on either ledger.
func OnBig(rounds, erasures int) Script {
	return append(fixtures(erasures),
		section{1, []probe{{call: serve, linear: true, offline: true}}},
		section{rounds, slices.Concat(commands, routes, pages)},
		section{1, []probe{
			{call: "lacuna verify", linear: true},
			{call: "lacuna export", more: "--out {dir}/chain.export", linear: true},
		}},
		section{rounds, []probe{
			{call: "lacuna tenant create", more: "command-{n}"},
			{call: "POST /api/v1/tenants/route-{n}", more: `{}`},
			{call: "lacuna tenant list"},
			{call: "GET /api/v1/tenants"},
		}},
	)
}

// OnCopy is the script for a copy of the prepared ledger, with a snapshot store and a deletion ledger.
// It has what takes too long or too much room on the big one, and what reads all erasures, of which that has many.
func OnCopy(rounds, erasures int) Script {
	return append(fixtures(erasures),
		section{1, slices.Concat(untimed(signIn...), []probe{
			{call: "lacuna verify --deep", linear: true},
			{call: "lacuna log", want: `"seq"`, linear: true},
			{call: "lacuna find", more: absent, want: `^$`, linear: true},
			{call: "lacuna erase --dry-run --containing", more: "wide-needle --reason benchmark", want: `"erased":20\b`, linear: true},
			// A plan by subject searches every fact for mentions of her.
			{call: "POST {api}/erasures/plan (a subject)", more: `{"erasure": {"subject": "stayer"}}`, linear: true},
			leaver,
			{call: "lacuna erase --subject", more: "leaver-{n} --reason benchmark --yes", want: complete, erased: 1, linear: true},
			{call: "POST {api}/verification", more: `{}`, want: `"blobs"`, linear: true},
			{call: "POST {api}/find", more: `{"text": "` + absent + `"}`, linear: true},
			{call: "POST {api}/people/find", more: `{"texts": ["stayre"]}`, want: "stayer", linear: true},
			{call: "POST /console/verification (until it ends)", want: `^/console/verification`, poll: "GET /console/verification", busy: "Refresh</a>", linear: true},
			{call: "POST /console/search", more: "kind=text&text=" + absent, want: kept, untimed: true},
			{call: "GET /console/search/{target} (a text)", linear: true},
			untimed(searchStayer)[0],
			{call: "GET /console/people/{target} (with near spellings)", want: "wide.kept", linear: true},
			{call: "lacuna snapshot create", linear: true},
			{call: "lacuna verify {store}", linear: true},
			{call: "lacuna restore", more: "--from {store} --data {dir}/restored --drill", linear: true},
			{call: "lacuna verify --deep {dir}/restored", linear: true},
		})},
		section{rounds, []probe{
			{call: "lacuna erasures", want: `"erasure"`},
			{call: "lacuna deletion-ledger {deletions}", want: `"segment"`},
			{call: "GET {api}/chain/shreddings"},
			leaver,
			{call: "lacuna snapshot create (the next)", want: field("id", "snapshot")},
			{call: "lacuna erase (with a store)", more: "--stream leaver-{n} --reason benchmark --yes", want: complete, erased: 1},
			{call: "lacuna snapshot list", want: `"id"`},
			{call: "lacuna snapshot forget {snapshot}", more: "--yes"},
			{call: "POST {api}/snapshots", more: `{}`, want: field("id", "snapshot")},
			{call: "GET {api}/snapshots", want: `"id"`},
			{call: "POST {api}/snapshots/{snapshot}/forget", more: `{}`},
			{call: "lacuna snapshot stores", want: `"keys"`},
			{call: "GET {api}/stores", want: `"keys"`},
		}},
		section{1, []probe{
			{call: "lacuna snapshot retire {store}", more: "--reason benchmark --yes"},
			{call: "POST {api}/snapshots", more: `{}`, untimed: true},
			{call: "POST {api}/stores/retire", more: `{"store": "{store}", "reason": "benchmark"}`},
			{call: "lacuna reindex", linear: true, offline: true},
		}},
	)
}

const complete = `"complete":\s*true`

var leaver = probe{
	call: "POST {api}/facts", facts: 1, untimed: true,
	more: `{"facts": [{"stream": "leaver-{n}", "type": "wide.left", "subjects": ["leaver-{n}"], "payload_json": {n}}]}`,
}

// fixtures makes the stream "wide" about the subject "stayer", whose last fact is {fact}, and some erasures.
func fixtures(erasures int) Script {
	return Script{
		{streamFacts, untimed(probe{
			call: "POST {api}/facts", facts: 1, want: field("seq", "fact"),
			more: `{"facts": [{"stream": "wide", "type": "wide.kept", "subjects": ["stayer"],
				"payload_json": "wide-needle", "view_json": "seen", "projection_json": {n}}]}`,
		})},
		{erasures, untimed(leaver, probe{
			call: "POST {api}/erasures", more: `{"erasure": {"stream": "leaver-{n}", "reason": "benchmark"}}`, want: complete, erased: 1,
		})},
	}
}
