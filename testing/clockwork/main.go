// Clockwork is the Go program that the tests of the stepped clock hold. Its first argument says
// what it does. It prints what it sees as lines of a name and a value.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

var began = time.Now()

func main() {
	switch mode, args := os.Args[1], os.Args[2:]; mode {
	case "timers":
		timers()
	case "calls":
		calls(args[0])
	case "ties":
		ties(args[0])
	case "busy":
		for time.Since(began) < time.Second {
		}
		note("done")
	case "spin":
		for {
		}
	case "hang":
		time.Sleep(1 << 62)
	case "exec":
		check(syscall.Exec(args[0], args, os.Environ()))
	case "start":
		child := exec.Command(args[0], args[1:]...)
		child.Stdout = os.Stdout
		check(child.Run())
	case "core":
		core(args[0], args[1])
	}
}

func check(err error) {
	if err != nil {
		fmt.Println("error", err)
		os.Exit(3)
	}
}

// note prints how many whole seconds have passed.
func note(name string) {
	fmt.Println(name, int(time.Since(began).Seconds()))
}

func timers() {
	fmt.Println("began", began.Unix())
	first, second := time.Now(), time.Now()
	fmt.Println("reads-differ", second.After(first))
	time.AfterFunc(90*time.Second, func() { note("after") })
	deadline, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	context.AfterFunc(deadline, func() { note("deadline") })
	ticker := time.NewTicker(10 * time.Second)
	for range 360 {
		<-ticker.C
	}
	note("ticked")
	for range 100 {
		time.Sleep(time.Nanosecond)
	}
	note("napped")
}

// calls asks a server for each path, and gives up on it after five seconds.
func calls(server string) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}}
	for _, path := range []string{"at-once", "large", "slow", "too-slow"} {
		began = time.Now()
		reply, err := client.Get(server + "/" + path)
		var length int64
		if err == nil {
			length, err = io.Copy(io.Discard, reply.Body)
		}
		note(fmt.Sprint(path, " ", length, " ", os.IsTimeout(err)))
	}
}

// ties counts the bytes that a server sends, and prints how many had come at each of its own ticks.
func ties(server string) {
	connection, err := net.Dial("tcp", server)
	check(err)
	var received atomic.Int64
	go func() {
		for {
			_, err := connection.Read(make([]byte, 1))
			check(err)
			received.Add(1)
		}
	}()
	for range 50 {
		time.Sleep(time.Second)
		fmt.Println(received.Load())
	}
}
