package durable

// Retry runs write, and once more if the disk was full and the reserve could be given up.
func (r *Reserve) Retry(write func() error) error {
	err := write()
	if r.Spend(err) {
		err = write()
	}
	return err
}
