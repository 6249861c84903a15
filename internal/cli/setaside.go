package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/remote"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Devices beyond this many share one line for each reason.
const maxSetAsideGroups = 100_000

type setAsideCommand struct {
	List  setAsideListCommand  `cmd:"" default:"withargs" help:"Count the records that were set aside, by reason and device."`
	Retry setAsideRetryCommand `cmd:"" help:"Send late or conflicting events again, or have a connector write its records again."`
	Clear setAsideClearCommand `cmd:"" help:"Delete a job's set-aside records for good. Needs the admin token, if tokens are set."`
}

type jobFlag struct {
	Name string `env:"-" placeholder:"JOB" help:"A declared summary, a join or a connector, instead of the built-in job."`
}

// explain adds the way to name a job to the error for an address without perekap.
func (f jobFlag) explain(err error) error {
	if f.Name == "" && status.Code(err) == codes.Unimplemented {
		return fmt.Errorf("%s (perekap), or name a summary, a join or a connector with --name", remote.Message(err))
	}
	return err
}

type setAsideListCommand struct {
	Job     jobFlag     `embed:""`
	Reason  string      `default:"" enum:",invalid,late,retired,conflict,too-large,keyless,not-utf8" placeholder:"REASON" help:"Only this reason: invalid, late, retired or conflict; of a join also too-large, keyless or not-utf8."`
	Devices deviceFlag  `embed:""`
	Records bool        `help:"List each record, with its origin, its fault and its value."`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *setAsideListCommand) Help() string {
	return `Examples:

    rekap set-aside
    rekap set-aside --reason invalid --records --format json
    rekap set-aside --name orders --records`
}

func (cmd *setAsideListCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	request := &rekapv1.ListSetAsideRequest{Name: cmd.Job.Name, Reason: cmd.Reason, DeviceIds: cmd.Devices.Device}
	list := c.printSetAsideGroups
	if cmd.Records {
		list = c.printSetAsideRecords
	}
	listed, err := list(ctx, r, request, cmd.Output.Format)
	switch {
	case err != nil:
		return cmd.Job.explain(err)
	case listed.Records == 0 && !cmd.Records:
		c.say("no record that matches is set aside")
	case listed.Records > 0 && listed.ClearToken != "":
		name := ""
		if cmd.Job.Name != "" {
			name = " --name " + cmd.Job.Name
		}
		c.say("to delete these and no later ones: rekap set-aside clear%s --through %s", name, listed.ClearToken)
	}
	return nil
}

func (c *console) printSetAsideRecords(ctx context.Context, r *remote.Client, request *rekapv1.ListSetAsideRequest, format string) (remote.SetAsideListing, error) {
	columns := []column{
		{name: "reason"}, {name: "device"}, {name: "topic"}, {name: "partition", numeric: true}, {name: "offset", numeric: true}, {name: "detail"}, {name: "value"},
	}
	withKeys := request.GetName() != "" // an event names its device itself
	if withKeys {
		columns = append(columns, column{name: "key"})
	}
	out := newRowWriter(c.out, format, columns...)
	return r.ListSetAside(ctx, request, func(records []*rekapv1.SetAsideRecord) error { return out.write(setAsideRows(records, withKeys)) })
}

func (c *console) printSetAsideGroups(ctx context.Context, r *remote.Client, request *rekapv1.ListSetAsideRequest, format string) (remote.SetAsideListing, error) {
	groups := setAsideGroups{}
	listed, err := r.ListSetAside(ctx, request, groups.add)
	if err != nil {
		return listed, err
	}
	return listed, newRowWriter(c.out, format, column{name: "reason"}, column{name: "device"}, column{name: "records", numeric: true},
		column{name: "last_time"}, column{name: "last_detail"}).write(groups.rows())
}

func setAsideRows(records []*rekapv1.SetAsideRecord, withKeys bool) [][]string {
	rows := make([][]string, len(records))
	for i, r := range records {
		rows[i] = []string{
			r.GetReason(), r.GetDeviceId(), r.GetOriginTopic(), fmt.Sprint(r.GetOriginPartition()), fmt.Sprint(r.GetOriginOffset()),
			r.GetDetail(), cmp.Or(r.GetDecodedValue(), string(r.GetValue())),
		}
		if r.GetValueTruncated() {
			rows[i][6] += "… (cut short)"
		}
		if withKeys {
			rows[i] = append(rows[i], cmp.Or(r.GetDecodedKey(), string(r.GetKey())))
		}
	}
	return rows
}

type setAsideGroup struct {
	reason, device string
	records        int64
	lastAt         time.Time
	lastDetail     string
}

type setAsideGroups map[[2]string]setAsideGroup

func (g setAsideGroups) add(records []*rekapv1.SetAsideRecord) error {
	for _, r := range records {
		key := [2]string{r.GetReason(), r.GetDeviceId()}
		if _, known := g[key]; !known && len(g) >= maxSetAsideGroups {
			key[1] = "(further devices)"
		}
		g[key] = setAsideGroup{key[0], key[1], g[key].records + 1, r.GetSetAsideTime().AsTime(), r.GetDetail()}
	}
	return nil
}

// rows puts the devices with the most records first.
func (g setAsideGroups) rows() (rows [][]string) {
	for _, group := range slices.SortedFunc(maps.Values(g), func(a, b setAsideGroup) int {
		return cmp.Or(strings.Compare(a.reason, b.reason), cmp.Compare(b.records, a.records), strings.Compare(a.device, b.device))
	}) {
		rows = append(rows, []string{group.reason, group.device, strconv.FormatInt(group.records, 10), group.lastAt.Format(time.RFC3339), group.lastDetail})
	}
	return rows
}
