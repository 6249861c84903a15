// The messages of proto/rekap/v1 as JSON, as far as the page reads them.
// Times are RFC 3339, durations end in "s", and 64-bit integers are strings.
declare namespace Api {
  interface Status {
    code: number;
    message: string;
    details?: { reason?: string }[];
  }

  interface Summary {
    device_id: string;
    window_start: string;
    count: string;
    mean_c: number;
    min_c: number;
    max_c: number;
    last_event_time?: string;
    last_c?: number;
  }

  interface Books {
    read: string;
    counted: string;
    duplicate: string;
    filtered: string;
    set_aside: Record<string, string>;
  }

  interface Input {
    topic: string;
    position: string;
    end_offset: string;
    oldest_record_time?: string;
  }

  interface JobStatus {
    name: string;
    title: string;
    kind: "summary" | "join" | "table" | "connector" | "file";
    group: string;
    input_topics: string[];
    output_topics: string[];
    input_topic_id: string;
    inputs: Input[];
    books?: Books;
    join?: Join;
    warnings: string[];
    problem: string;
    failed: boolean;
    set_aside_count: string;
    file_name: string;
    file_text: string;
  }

  interface Field {
    name: string;
    role: "FIELD_ROLE_GROUP" | "FIELD_ROLE_WINDOW" | "FIELD_ROLE_MEASURE";
    type: string;
    expression: string;
  }

  interface Job {
    name: string;
    fields: Field[];
    advance?: string;
  }

  interface Row {
    values: Record<string, string | null>;
  }

  interface Reading {
    event_id: string;
    occur_time: string;
    temperature_c: number;
    outcome: string;
    reason: string;
  }

  interface Service {
    name: string;
    address: string;
    version: string;
    serving: boolean;
    dependencies: { name: string; problem: string }[];
    owned_partitions: number[];
    inputs: Input[];
    jobs: JobStatus[];
    warnings: string[];
    spool?: { size_bytes: string; limit_bytes: string };
    window?: string;
    refusals?: { count: string; recent: Refusal[] };
  }

  interface Refusal {
    device_id: string;
    field: string;
    reason: string;
    count: string;
    last_refuse_time: string;
  }

  interface Check {
    name: string;
    verdict: string;
    measured: string;
    limit: string;
    next_step: string;
    warnings: string[];
    check_time?: string;
  }

  interface SetAsideRecord {
    reason: string;
    detail: string;
    device_id: string;
    set_aside_time?: string;
    origin_topic: string;
    origin_partition: number;
    origin_offset: string;
    value: string;
    value_truncated: boolean;
    decoded_value: string;
  }

  type JoinFigure = "read" | "matched" | "waiting" | "expired" | "applied" | "skipped" | "set_aside" | "late";
  type JoinSide = { topic: string } & Record<JoinFigure, string>;

  interface Join {
    name: string;
    kind: string;
    type: string;
    before: string;
    after: string;
    grace: string;
    left: JoinSide;
    right: JoinSide;
    results: string;
    state_records: string;
    state_bytes: string;
    near_misses: { max_gap: string; count: string }[];
    findings: string[];
  }

  interface WatchResponse {
    summaries: Summary[];
    live: boolean;
    resume_token: string;
    complete_time?: string;
  }

  /** The paged responses, by their path under /v1/. */
  interface Lists {
    summaries: { summaries: Summary[] };
    devices: { devices: { device_id: string; last_window_start: string }[] };
    "devices/silent": { devices: { device_id: string; last_heard_time: string }[]; silent_for: string };
    "devices/worst": { devices: { summary: Summary; time_out_of_range?: string }[] };
    "summaries/latest": { summaries: Summary[] };
    readings: { readings: Reading[]; missing_count: string };
    jobs: { jobs: Job[] };
    rows: { rows: Row[] };
    "rows/rank": { rows: Row[] };
    "set-aside": { records: SetAsideRecord[] };
  }

  type Responses = { [Path in keyof Lists]: Lists[Path] & { next_page_token: string } } & {
    status: { services: Service[] };
    checks: { checks: Check[] };
  };
}
