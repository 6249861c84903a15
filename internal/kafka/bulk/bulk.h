// The part of librdkafka's public interface that this package calls. The library itself
// is linked in by confluent-kafka-go, whose headers cgo cannot include from here.

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct rd_kafka_s rd_kafka_t;
typedef struct rd_kafka_topic_s rd_kafka_topic_t;
typedef struct rd_kafka_queue_s rd_kafka_queue_t;
typedef struct rd_kafka_headers_s rd_kafka_headers_t;

typedef struct {
  int err;
  void *topic;
  int32_t partition;
  void *value; // or the text of err
  size_t value_size;
  void *key;
  size_t key_size;
  int64_t offset;
} rd_kafka_message_t;

ptrdiff_t rd_kafka_consume_batch_queue(rd_kafka_queue_t *queue, int timeout_ms, rd_kafka_message_t **messages, size_t most);
size_t rd_kafka_queue_length(rd_kafka_queue_t *queue);
rd_kafka_queue_t *rd_kafka_queue_get_partition(rd_kafka_t *client, const char *topic, int32_t partition);
void rd_kafka_queue_forward(rd_kafka_queue_t *from, rd_kafka_queue_t *to);
void rd_kafka_queue_cb_event_enable(rd_kafka_queue_t *queue, void (*callback)(rd_kafka_t *client, void *opaque), void *opaque);
void rd_kafka_queue_destroy(rd_kafka_queue_t *queue);
int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *message, int *kind);
int rd_kafka_message_headers(const rd_kafka_message_t *message, rd_kafka_headers_t **headers);
void rd_kafka_message_destroy(rd_kafka_message_t *message);
size_t rd_kafka_header_cnt(const rd_kafka_headers_t *headers);
int rd_kafka_header_get_all(const rd_kafka_headers_t *headers, size_t index, const char **name, const void **value, size_t *size);
rd_kafka_headers_t *rd_kafka_headers_new(size_t count);
int rd_kafka_header_add(rd_kafka_headers_t *headers, const char *name, ptrdiff_t name_size, const void *value, ptrdiff_t size);
void rd_kafka_headers_destroy(rd_kafka_headers_t *headers);
rd_kafka_topic_t *rd_kafka_topic_new(rd_kafka_t *client, const char *name, void *settings);
void rd_kafka_topic_destroy(rd_kafka_topic_t *topic);
int rd_kafka_last_error(void);
int rd_kafka_producev(rd_kafka_t *client, ...);

// The tags of its arguments, and its flag for copying a value.
enum { V_END = 0, V_TOPIC = 2, V_PARTITION = 3, V_VALUE = 4, V_KEY = 5, V_FLAGS = 7, V_TIMESTAMP = 8, V_HEADERS = 10 };
enum { COPY_VALUE = 2 };

void rekapQueueFilled(uintptr_t handle);

static inline void queue_filled(rd_kafka_t *client, void *handle) { rekapQueueFilled((uintptr_t)handle); }

// A handle of zero ends the calls. None is under way once this returns.
static inline void call_when_filled(rd_kafka_queue_t *queue, uintptr_t handle) {
  rd_kafka_queue_cb_event_enable(queue, handle ? queue_filled : NULL, (void *)handle);
}

enum { RUN_LENGTH = 1023 };

// A run is consecutive messages, with what it would take further calls to learn about each.
typedef struct {
  size_t count;
  rd_kafka_message_t *messages[RUN_LENGTH];
  int64_t times_ms[RUN_LENGTH];
  rd_kafka_headers_t *headers[RUN_LENGTH];
  size_t header_counts[RUN_LENGTH];
} run_t;

typedef struct {
  const char *name;
  const void *value;
  size_t size;
} header_t;

static inline void take_run(rd_kafka_queue_t *queue, run_t *run, size_t most) {
  ptrdiff_t count = rd_kafka_consume_batch_queue(queue, 0, run->messages, most);
  run->count = count > 0 ? count : 0;
  for (size_t i = 0; i < run->count; i++) {
    const rd_kafka_message_t *message = run->messages[i];
    int has_headers = !message->err && !rd_kafka_message_headers(message, &run->headers[i]);
    run->header_counts[i] = has_headers ? rd_kafka_header_cnt(run->headers[i]) : 0;
    run->times_ms[i] = rd_kafka_message_timestamp(message, NULL);
  }
}

static inline header_t header_at(const rd_kafka_headers_t *headers, size_t index) {
  header_t header = {0};
  rd_kafka_header_get_all(headers, index, &header.name, &header.value, &header.size);
  return header;
}

static inline void release_run(run_t *run) {
  for (size_t i = 0; i < run->count; i++) {
    rd_kafka_message_destroy(run->messages[i]);
    run->messages[i] = NULL; // Go's collector reads these
    run->headers[i] = NULL;
  }
  run->count = 0;
}

// A time of 0 is the present.
typedef struct {
  int64_t time_ms;
  int32_t partition, header_count;
} outgoing_t;

// Parts are each record's key and value, and then the name and value of each of its headers. A size of -1 is null.
typedef struct {
  const int32_t *sizes;
  char *data;
} parts_t;

static inline void *next_part(parts_t *parts, size_t *size) {
  int32_t given = *parts->sizes++;
  *size = given > 0 ? given : 0;
  parts->data += *size;
  return given < 0 ? NULL : parts->data - *size;
}

static inline int produce_record(rd_kafka_t *client, rd_kafka_topic_t *topic, const outgoing_t *r, parts_t *parts) {
  size_t key_size, value_size;
  void *key = next_part(parts, &key_size), *value = next_part(parts, &value_size);
  rd_kafka_headers_t *headers = r->header_count ? rd_kafka_headers_new(r->header_count) : NULL;
  for (int32_t i = 0; i < r->header_count; i++) {
    size_t name_size, size;
    void *name = next_part(parts, &name_size), *content = next_part(parts, &size);
    rd_kafka_header_add(headers, name, name_size, content, size);
  }
  int err = rd_kafka_producev(client, V_TOPIC, topic, V_PARTITION, r->partition, V_FLAGS, COPY_VALUE, V_KEY, key, key_size,
                              V_VALUE, value, value_size, V_TIMESTAMP, r->time_ms, V_HEADERS, headers, V_END);
  if (err && headers) { // the client takes them only with the record
    rd_kafka_headers_destroy(headers);
  }
  return err;
}

static inline int produce_run(rd_kafka_t *client, const char *name, const outgoing_t *records, size_t count, const int32_t *sizes, char *data) {
  rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
  if (!topic) {
    return rd_kafka_last_error();
  }
  int err = 0;
  parts_t parts = {sizes, data};
  for (size_t i = 0; i < count && !err; i++) {
    err = produce_record(client, topic, &records[i], &parts);
  }
  rd_kafka_topic_destroy(topic);
  return err;
}
