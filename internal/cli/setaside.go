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

	"github.com/rekap/rekap/internal/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Devices beyond this many share one line for each reason.
const maxSetAsideGroups = 100_000

type setAsideCommand struct {
	List  setAsideListCommand  `cmd:"" default:"withargs" help:"Count the records that were set aside, by reason and device."`
	Retry setAsideRetryCommand `cmd:"" help:"Send late or conflicting events again, so that they are counted."`
}

type setAsideListCommand struct {
	Reason  string      `default:"" enum:",invalid,late,retired,conflict" placeholder:"REASON" help:"Only this reason: invalid, late, retired or conflict."`
	Devices deviceFlag  `embed:""`
	Records bool        `help:"List each record, with its origin, its fault and its value."`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *setAsideListCommand) Help() string {
	return `Examples:

    rekap set-aside
    rekap set-aside --reason invalid --records --format json`
}

func (cmd *setAsideListCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	request := &rekapv1.ListSetAsideRequest{Reason: cmd.Reason, DeviceIds: cmd.Devices.Device}
	if cmd.Records {
		out := newRowWriter(c.out, cmd.Output.Format, column{name: "reason"}, column{name: "device"}, column{name: "topic"},
			column{name: "partition", numeric: true}, column{name: "offset", numeric: true}, column{name: "detail"}, column{name: "value"})
		return r.eachSetAside(ctx, request, func(records []*rekapv1.SetAsideRecord) error { return out.write(setAsideRows(records)) })
	}
	groups := setAsideGroups{}
	if err := r.eachSetAside(ctx, request, groups.add); err != nil {
		return err
	}
	if len(groups) == 0 {
		c.say("no record that matches is set aside")
	}
	return newRowWriter(c.out, cmd.Output.Format, column{name: "reason"}, column{name: "device"}, column{name: "records", numeric: true},
		column{name: "last_time"}, column{name: "last_detail"}).write(groups.rows())
}

func (r *remote) eachSetAside(ctx context.Context, request *rekapv1.ListSetAsideRequest, visit func([]*rekapv1.SetAsideRecord) error) error {
	request.PageSize = api.MaxPageSize
	return eachPage(ctx, r, r.SetAside.ListSetAside, request, &request.PageToken, func(page *rekapv1.ListSetAsideResponse, _ bool) error {
		return visit(page.GetRecords())
	})
}

func setAsideRows(records []*rekapv1.SetAsideRecord) [][]string {
	rows := make([][]string, len(records))
	for i, r := range records {
		rows[i] = []string{
			r.GetReason(), r.GetDeviceId(), r.GetOriginTopic(), fmt.Sprint(r.GetOriginPartition()), fmt.Sprint(r.GetOriginOffset()),
			r.GetDetail(), string(r.GetValue()),
		}
		if r.GetValueTruncated() {
			rows[i][6] += "… (cut short)"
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
