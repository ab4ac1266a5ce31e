package lacunav1

// TraceKey is the metadata key, and the HTTP header, that joins a call to the caller's trace, as W3C Trace Context describes.
const TraceKey = "traceparent"

// TraceSize is the length of its value.
const TraceSize = 55
