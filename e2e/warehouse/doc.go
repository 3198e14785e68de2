// Package warehouse runs the suite of every store on the warehouse store, against the workspace stand-in.
package warehouse
