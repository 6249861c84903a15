package rekap.peer;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** A job's settings, written as KEY=VALUE words. Durations are in milliseconds. */
public record Job(Map<String, String> settings) {
  public static Job parse(String words) {
    Map<String, String> settings = new HashMap<>();
    for (String word : words.trim().split(" +")) {
      String[] pair = word.split("=", 2);
      if (pair.length != 2) {
        throw new IllegalArgumentException("write KEY=VALUE, not " + word);
      }
      settings.put(pair[0], pair[1]);
    }
    return new Job(settings);
  }

  public boolean has(String key) {
    return settings.containsKey(key);
  }

  public String get(String key) {
    if (!has(key)) {
      throw new IllegalArgumentException("the job lacks " + key + "=");
    }
    return settings.get(key);
  }

  public Duration duration(String key) {
    return Duration.ofMillis(Long.parseLong(get(key)));
  }

  public boolean inMemory() {
    return switch (get("store")) {
      case "memory" -> true;
      case "rocksdb" -> false;
      default -> throw new IllegalArgumentException("store must be memory or rocksdb");
    };
  }
}
