package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"time"
)

// core is the least autoscaler: it keeps the group `lab` on AWS at one node for each pod, and
// never shrinks it.
func core(mock, scan string) {
	interval, err := time.ParseDuration(scan)
	check(err)
	kubeconfig, err := os.ReadFile(os.Getenv("KUBECONFIG"))
	check(err)
	cluster := string(regexp.MustCompile(`http://[0-9.:]+`).Find(kubeconfig))
	fmt.Println("scanning every", interval)
	size := 0
	for ; ; time.Sleep(interval) {
		callCloud(mock, url.Values{"Action": {"DescribeAutoScalingGroups"}})
		if pods := countPods(cluster); pods > size {
			size = pods
			callCloud(mock, url.Values{
				"Action":               {"SetDesiredCapacity"},
				"AutoScalingGroupName": {"lab"},
				"DesiredCapacity":      {fmt.Sprint(size)},
			})
		}
	}
}

func callCloud(mock string, form url.Values) {
	form.Set("Version", "2011-01-01")
	read(http.PostForm(mock, form))
}

func countPods(cluster string) int {
	var pods struct{ Items []struct{} }
	check(json.Unmarshal(read(http.Get(cluster+"/api/v1/namespaces/default/pods")), &pods))
	return len(pods.Items)
}

func read(reply *http.Response, err error) []byte {
	check(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	check(err)
	return body
}
