package chain

import "google.golang.org/protobuf/encoding/protowire"

// shortMessage takes a field whose tag and length are one byte each, as nearly all are, in one step.
//
// Gain: not measured.
func (d *decoder) shortMessage(field protowire.Number) (decoder, bool) {
	b := d.rest
	if field >= 16 || len(b) < 2 || b[0] != byte(field)<<3|byte(protowire.BytesType) || b[1] >= 0x80 {
		return decoder{}, false
	}
	end := 2 + int(b[1])
	if end > len(b) {
		return decoder{}, false
	}
	d.rest = b[end:]
	return decoder{rest: b[2:end]}, true
}
