package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Overview is Status for showing to people. An address that does not answer keeps its Err, and has the services that
// it last had, as not serving. A service that cannot tell its progress has that of its consumer group, if another
// process knows it. Instances of one group that have different rules get a warning.
func (c *Client) Overview(ctx context.Context) []Process {
	processes := c.Status(ctx)
	var present []string
	for _, process := range processes {
		if process.Err == nil {
			names := namesOf(process.Services)
			c.lastServices.Store(process.Address, names)
			present = append(present, names...)
		}
	}
	for i, process := range processes {
		if process.Err != nil && !isRefusal(process.Err) {
			processes[i].Services = c.standIns(process, present)
		}
	}
	c.addCommittedLag(ctx, processes)
	warnOfOtherRules(processes)
	return processes
}

func namesOf(services []*rekapv1.ServiceStatus) (names []string) {
	for _, service := range services {
		names = append(names, service.GetName())
	}
	return names
}

// standIns takes an address that has never answered for the pipeline's services that no other has. If none is missing, it has no name.
func (c *Client) standIns(silent Process, present []string) (services []*rekapv1.ServiceStatus) {
	missing := slices.DeleteFunc([]string{"perekam", "perekap", "sink"}, func(name string) bool { return slices.Contains(present, name) })
	names := []string{""}
	if last, isKnown := c.lastServices.Load(silent.Address); isKnown {
		names = last.([]string)
	} else if len(missing) < 3 {
		names[0] = strings.Join(missing, " or ")
	}
	for _, name := range names {
		services = append(services, &rekapv1.ServiceStatus{
			Name: name, Dependencies: []*rekapv1.Dependency{{Name: "connection", Problem: status.Convert(silent.Err).Message()}},
		})
	}
	return services
}

func (c *Client) addCommittedLag(ctx context.Context, processes []Process) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var services []*rekapv1.ServiceStatus
	for _, process := range processes {
		services = append(services, process.Services...)
	}
	for _, name := range []string{"perekap", "sink", "joiner"} {
		own := slices.DeleteFunc(slices.Clone(services), func(s *rekapv1.ServiceStatus) bool { return s.GetName() != name })
		if len(own) == 0 || slices.ContainsFunc(own, func(s *rekapv1.ServiceStatus) bool { return s.GetServing() || len(s.GetInputs()) > 0 }) {
			continue
		}
		for i, process := range processes {
			if len(own[0].GetInputs()) == 0 && reachesKafka(process) {
				lag, _ := rekapv1.NewStatusServiceClient(c.connections[i]).GetLag(ctx, &rekapv1.GetLagRequest{Service: name}) // the next may know
				own[0].Inputs = lag.GetInputs()
			}
		}
	}
}

func reachesKafka(process Process) bool {
	return process.Err == nil && !slices.ContainsFunc(process.Services, func(s *rekapv1.ServiceStatus) bool {
		return slices.ContainsFunc(s.GetDependencies(), func(d *rekapv1.Dependency) bool { return d.GetName() == "kafka" && d.GetProblem() != "" })
	})
}

func warnOfOtherRules(processes []Process) {
	type instance struct{ address, rules string }
	first := map[string]instance{}
	for _, process := range processes {
		for _, service := range process.Services {
			for group, rules := range service.GetRules() {
				if other, isKnown := first[group]; !isKnown {
					first[group] = instance{process.Address, rules}
				} else if other.rules != rules {
					service.Warnings = append(service.Warnings, fmt.Sprintf("the instances of group %s have different rules, so a result depends on "+
						"which has its partition; give them the same. %s has %s, and %s has %s", group, other.address, other.rules, process.Address, rules))
				}
			}
		}
	}
}
