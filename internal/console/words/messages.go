package words

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The services word their messages for programmers and the command line.
var (
	// forTerminal finds a command or a flag, and so marks a clause that is of no use in a browser.
	forTerminal = regexp.MustCompile("`lacuna |(^|\\s)--[a-z]")
	aside       = regexp.MustCompile(` \([^()]*\)`)
	// jargon also matches what is in quotes, which is somebody's own text and stays as it is.
	jargon = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:seq|blob) \d+\b|\b(?:seqs?|blobs?|daemon|principal|keyring|erase_after|decided_by|from_type)\b`)
	plain  = map[string]string{
		"seq": "entry number", "seqs": "entry numbers", "blob": "piece of content", "blobs": "pieces of content",
		"daemon": "ledger", "principal": "person", "keyring": "key store",
		"erase_after": "erasing", "decided_by": `"Decided by"`, "from_type": "the type to count from",
	}
)

// Plain turns a message of the services into a sentence for an officer.
func Plain(message string) string {
	message = aside.ReplaceAllStringFunc(message, func(text string) string {
		if forTerminal.MatchString(text) {
			return ""
		}
		return text
	})
	clauses := strings.Split(message, "; ")
	useful := slices.DeleteFunc(clauses[1:], forTerminal.MatchString)
	return Sentence(jargon.ReplaceAllStringFunc(strings.Join(append(clauses[:1:1], useful...), "; "), plainWord))
}

func plainWord(word string) string {
	if number, isSeq := strings.CutPrefix(word, "seq "); isSeq {
		return "entry " + number
	}
	if strings.HasPrefix(word, "blob ") {
		return "a piece of content"
	}
	if better, known := plain[word]; known {
		return better
	}
	return word
}

// ReasonOf returns the reason that a service gave with an error, or "".
func ReasonOf(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason()
		}
	}
	return ""
}

// Problem says why a call failed.
func Problem(err error) string {
	switch ReasonOf(err) {
	case lacunav1.ReasonRestored:
		return "The ledger was restored from a backup since this link or form was made, and its numbers may now stand for other entries. " +
			"Nothing was done. Start again from the overview."
	case lacunav1.ReasonTenantClosed:
		return "The ledger is damaged or cannot reach its keys, and did not open. Tell whoever runs it."
	case lacunav1.ReasonNoLeader:
		return "The ledger's servers have no leader. If you were changing something, that may still take effect, so look before you repeat it. " +
			"If this lasts, tell whoever runs this ledger."
	case lacunav1.ReasonInternal:
		return "The ledger failed, and its log has the cause. Tell whoever runs it."
	}
	return Plain(status.Convert(err).Message())
}
