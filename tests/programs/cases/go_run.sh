#!/bin/sh
# needs: apt golang-go (`go run`, whose program lies in a temporary folder and uses goroutines and TCP)
cat >main.go <<'GO'
package main

import (
	"fmt"
	"net"
	"time"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() {
		peer, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		for step := 0; step < 120; step++ {
			fmt.Fprintln(peer, step*step)
			time.Sleep(100 * time.Millisecond)
		}
	}()
	peer, err := listener.Accept()
	check(err)
	fmt.Println("READY")
	var sum, square uint32
	for step := 0; step < 120; step++ {
		_, err := fmt.Fscanln(peer, &square)
		check(err)
		sum = sum*31 + square
	}
	fmt.Println("CHECKSUM", sum)
}
GO
GOCACHE=$PWD/cache GOPROXY=off exec go run main.go
