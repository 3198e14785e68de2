import java.util.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.*;

/** A sink that drops its records. Connect ships with no sink, and the replies about one are what the tests compare. */
public class DiscardSink extends SinkConnector {
    private Map<String, String> settings;

    public String version() { return "1"; }
    public void start(Map<String, String> settings) { this.settings = settings; }
    public void stop() {}
    public Class<? extends Task> taskClass() { return Discard.class; }
    public List<Map<String, String>> taskConfigs(int tasks) { return Collections.nCopies(tasks, settings); }
    public ConfigDef config() { return new ConfigDef().define("why", ConfigDef.Type.STRING, "none", ConfigDef.Importance.LOW, "Unused."); }

    public static class Discard extends SinkTask {
        public String version() { return "1"; }
        public void start(Map<String, String> settings) {}
        public void stop() {}
        public void put(Collection<SinkRecord> records) {}
    }
}
