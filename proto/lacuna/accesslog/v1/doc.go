// Package accesslogv1 is the stored form of the access log.
package accesslogv1
