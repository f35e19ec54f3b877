package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"
)

const sleeperTTL = 10 * time.Second

// serveSleeper is the command of the workload that sleeps. It knows nothing of sleep: the
// agent ends it with a signal, and starts it again.
func serveSleeper(port int) error {
	page := fmt.Sprintf("This is process %d, which started at %s.\n", os.Getpid(), time.Now().Format(time.TimeOnly))
	server := &http.Server{
		Addr: fmt.Sprint("127.0.0.1:", port), ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }),
	}
	return server.ListenAndServe()
}

// checkSleeper puts the workload to sleep, checks that its command has stopped, and wakes it with a
// single request. It returns the workload's URL.
func checkSleeper(ctx context.Context, bin programs, port int) (url string, err error) {
	err = retry(ctx, func() error {
		services, err := bin.services(ctx, "nap", "Ready", "Sleeping")
		if err != nil {
			return err
		}
		url = services[0].URL
		if _, err := bin.warren(ctx, "sleep", "nap"); err != nil {
			return err
		}
		if checkPage(ctx, fmt.Sprint("http://localhost:", port), "", "") == nil {
			return errors.New("the command of nap still runs while that sleeps")
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return url, checkPage(ctx, url, "", "This is process")
}
