# Prometheus alerting rules for a daemon.
groups:
  - name: processor
    rules:
      - alert: ProcessorNotCheckpointing
        expr: processor_checkpoint_age_seconds > 600
        annotations:
          summary: Records taken ten minutes ago are not yet durable. Look at the disk and the outputs.
      - alert: ProcessorUploadsFailing
        expr: rate(processor_upload_errors_total[5m]) > 0 and processor_upload_backlog_files > 0
        for: 15m
        annotations:
          summary: Files wait on disk because the store refuses them. The log says why.
      - alert: ProcessorRejectingRecords
        expr: >
          sum without (stage) (rate(processor_rejected_records_total[5m]))
          > 0.01 * rate(processor_read_records_total[5m])
        for: 10m
        annotations:
          summary: More than 1% of the records are rejects. Their reasons are in the rejects' file.
