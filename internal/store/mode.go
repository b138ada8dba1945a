package store

// Mode specifies whether a store may modify or create its database.
type Mode int

const (
	// ReadOnly never modifies or migrates the database, which must exist. An older format is read without migration.
	ReadOnly Mode = iota
	// MustExist opens an existing database for writing, and migrates it first.
	MustExist
	// MayCreate is like MustExist, but creates a missing database.
	MayCreate
)
