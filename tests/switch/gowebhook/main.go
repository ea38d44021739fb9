// The webhook that a team has before it switches: typed structs, v2 as the hub, and the hub's JSON in an annotation
// of every v1 object. It prints its port, and exits when its stdin closes.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
)

const (
	v1      = "batch.example.com/v1"
	v2      = "batch.example.com/v2"
	dataKey = "batch.example.com/conversion-data"
)

type Head struct {
	APIVersion string         `json:"apiVersion,omitempty"`
	Kind       string         `json:"kind,omitempty"`
	Metadata   map[string]any `json:"metadata,omitempty"`
}

type OldTask struct {
	Name string `json:"name"`
}

type Old struct {
	Head
	Spec struct {
		WorkerCount int32     `json:"workerCount,omitempty"`
		Tasks       []OldTask `json:"tasks,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase,omitempty"`
	} `json:"status"`
}

type HubTask struct {
	Name    string `json:"name"`
	Retries int32  `json:"retries,omitempty"`
}

type Hub struct {
	Head
	Spec struct {
		Workers  int32     `json:"workers,omitempty"`
		Priority int32     `json:"priority,omitempty"`
		Tasks    []HubTask `json:"tasks,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase,omitempty"`
		Epoch int32  `json:"epoch,omitempty"`
	} `json:"status"`
}

func annotationsOf(head Head) map[string]any {
	if head.Metadata["annotations"] == nil {
		head.Metadata["annotations"] = map[string]any{}
	}
	return head.Metadata["annotations"].(map[string]any)
}

func toHub(raw []byte) (any, error) {
	var old Old
	if err := json.Unmarshal(raw, &old); err != nil {
		return nil, err
	}
	var saved Hub
	annotations := annotationsOf(old.Head)
	if text, found := annotations[dataKey].(string); found {
		if err := json.Unmarshal([]byte(text), &saved); err != nil {
			return nil, err
		}
		delete(annotations, dataKey)
	}
	retries := map[string]int32{}
	for _, task := range saved.Spec.Tasks {
		retries[task.Name] = task.Retries
	}
	hub := Hub{Head: Head{v2, old.Kind, old.Metadata}}
	hub.Spec.Workers, hub.Spec.Priority = old.Spec.WorkerCount, saved.Spec.Priority
	hub.Status.Phase, hub.Status.Epoch = old.Status.Phase, saved.Status.Epoch
	for _, task := range old.Spec.Tasks {
		hub.Spec.Tasks = append(hub.Spec.Tasks, HubTask{task.Name, retries[task.Name]})
	}
	return hub, nil
}

func fromHub(raw []byte) (any, error) {
	var hub Hub
	if err := json.Unmarshal(raw, &hub); err != nil {
		return nil, err
	}
	old := Old{Head: Head{v1, hub.Kind, hub.Metadata}}
	old.Spec.WorkerCount, old.Status.Phase = hub.Spec.Workers, hub.Status.Phase
	for _, task := range hub.Spec.Tasks {
		old.Spec.Tasks = append(old.Spec.Tasks, OldTask{task.Name})
	}
	hub.Head = Head{}
	text, err := json.Marshal(hub)
	annotationsOf(old.Head)[dataKey] = string(text)
	return old, err
}

// Review is a ConversionReview or an AdmissionReview.
type Review struct {
	Head
	Request *struct {
		UID     string            `json:"uid"`
		Desired string            `json:"desiredAPIVersion"`
		Objects []json.RawMessage `json:"objects"`
		Object  Hub               `json:"object"`
	} `json:"request,omitempty"`
	Response map[string]any `json:"response"`
}

var conversions atomic.Int64

func convert(review Review) map[string]any {
	conversions.Add(1)
	convertOne := fromHub
	if review.Request.Desired == v2 {
		convertOne = toHub
	}
	var converted []any
	for _, raw := range review.Request.Objects {
		obj, err := convertOne(raw)
		if err != nil {
			return map[string]any{"result": map[string]string{"status": "Failure", "message": err.Error()}}
		}
		converted = append(converted, obj)
	}
	return map[string]any{"result": map[string]string{"status": "Success"}, "convertedObjects": converted}
}

func validate(review Review) map[string]any {
	if review.Request.Object.Spec.Workers > 100 {
		return map[string]any{"allowed": false, "status": map[string]string{"message": "Go allows 100 workers"}}
	}
	return map[string]any{"allowed": true}
}

func handler(answer func(Review) map[string]any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not a review", http.StatusBadRequest)
			return
		}
		review.Response = answer(review)
		review.Response["uid"] = review.Request.UID
		review.Request = nil
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(review)
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	go func() {
		io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	http.Handle("/convert", handler(convert))
	http.Handle("/validate", handler(validate))
	http.HandleFunc("/conversions", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, conversions.Load()) })
	keyAndCertificate := os.Args[1]
	log.Fatal(http.ServeTLS(listener, nil, keyAndCertificate, keyAndCertificate))
}
