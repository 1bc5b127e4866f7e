// A current etcd for the benchmark's control plane. Streaming lists, which client-go uses by default, need one.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
