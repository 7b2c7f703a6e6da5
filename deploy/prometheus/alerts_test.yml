# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [rules/links.yml, rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [rag-monitor-links, rag-monitor-forwarded, rag-monitor-pipeline]
tests:
  - name: RagQualityRegressed follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagQualityRegressed", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagQualityRegressed", app="shop", dimension="answer_faithfulness", measure="labelled_rate"}'
        values: '_x5 0.78x4'
      - series: 'rag_alert_baseline{alert="RagQualityRegressed", app="shop", dimension="answer_faithfulness", measure="labelled_rate"}'
        values: '_x5 0.91x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagQualityRegressed}
      - eval_time: 7m
        alertname: RagQualityRegressed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: Quality has regressed, confirmed by random labels: 78% of labels are good, against 91%."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityRegressed&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragqualityregressed
      - {eval_time: 12m, alertname: RagQualityRegressed}
  - name: RagVerdictsRegressed names the model
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagVerdictsRegressed", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_model_info{alert="RagVerdictsRegressed", app="shop", dimension="answer_faithfulness", model="my-llm"}'
        values: '1x14'
      - series: 'rag_alert_value{alert="RagVerdictsRegressed", app="shop", dimension="answer_faithfulness", measure="verdict_rate"}'
        values: '_x5 0.78x4'
      - series: 'rag_alert_baseline{alert="RagVerdictsRegressed", app="shop", dimension="answer_faithfulness", measure="verdict_rate"}'
        values: '_x5 0.91x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagVerdictsRegressed}
      - eval_time: 7m
        alertname: RagVerdictsRegressed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: Quality has regressed, confirmed by my-llm: 78% of its verdicts are good, against 91%."
              page_url: http://localhost:9464/alert?app=shop&name=RagVerdictsRegressed&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragverdictsregressed
      - {eval_time: 12m, alertname: RagVerdictsRegressed}
  - name: RagQualityCollapsed follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness", measure="judge_mean"}'
        values: '_x5 0.5x4'
      - series: 'rag_alert_baseline{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness", measure="judge_mean"}'
        values: '_x5 0.9x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagQualityCollapsed}
      - eval_time: 7m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: Quality has collapsed, unconfirmed by labels: the mean score is 0.500, against 0.900."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragqualitycollapsed
      - {eval_time: 12m, alertname: RagQualityCollapsed}
  - name: RagRetrievalFailing follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagRetrievalFailing", app="shop"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagRetrievalFailing", app="shop", measure="failed_retrieval_rate"}'
        values: '_x5 0.8x4'
      - series: 'rag_alert_baseline{alert="RagRetrievalFailing", app="shop", measure="failed_retrieval_rate"}'
        values: '_x5 0.01x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagRetrievalFailing}
      - eval_time: 7m
        alertname: RagRetrievalFailing
        exp_alerts:
          - exp_labels: {severity: critical, app: shop}
            exp_annotations:
              summary: "shop: Retrieval is failing: 80% of retrievals fail or find nothing, against 1%."
              page_url: http://localhost:9464/alert?app=shop&name=RagRetrievalFailing&dimension=&segment=
              runbook_url: docs/runbook.md#ragretrievalfailing
      - {eval_time: 12m, alertname: RagRetrievalFailing}
  - name: RagJudgeScoreDropped follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagJudgeScoreDropped", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagJudgeScoreDropped", app="shop", dimension="answer_faithfulness", measure="judge_mean"}'
        values: '_x5 0.8123x4'
      - series: 'rag_alert_baseline{alert="RagJudgeScoreDropped", app="shop", dimension="answer_faithfulness", measure="judge_mean"}'
        values: '_x5 0.9x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagJudgeScoreDropped}
      - eval_time: 7m
        alertname: RagJudgeScoreDropped
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: The judge's scores have dropped: the mean score is 0.812, against 0.900."
              page_url: http://localhost:9464/alert?app=shop&name=RagJudgeScoreDropped&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragjudgescoredropped
      - {eval_time: 12m, alertname: RagJudgeScoreDropped}
  - name: RagBottomDecileDropped follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagBottomDecileDropped", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagBottomDecileDropped", app="shop", dimension="answer_faithfulness", measure="low_score_share"}'
        values: '_x5 0.25x4'
      - series: 'rag_alert_baseline{alert="RagBottomDecileDropped", app="shop", dimension="answer_faithfulness", measure="low_score_share"}'
        values: '_x5 0.1x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagBottomDecileDropped}
      - eval_time: 7m
        alertname: RagBottomDecileDropped
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: The worst answers have got worse: 25% of scores lie under the baseline's bottom decile, against 10%."
              page_url: http://localhost:9464/alert?app=shop&name=RagBottomDecileDropped&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragbottomdeciledropped
      - {eval_time: 12m, alertname: RagBottomDecileDropped}
  - name: RagRefusalsRose follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagRefusalsRose", app="shop"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagRefusalsRose", app="shop", measure="refusal_rate"}'
        values: '_x5 0.2x4'
      - series: 'rag_alert_baseline{alert="RagRefusalsRose", app="shop", measure="refusal_rate"}'
        values: '_x5 0.05x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagRefusalsRose}
      - eval_time: 7m
        alertname: RagRefusalsRose
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: Refusals have risen: 20% of questions are refused, against 5%."
              page_url: http://localhost:9464/alert?app=shop&name=RagRefusalsRose&dimension=&segment=
              runbook_url: docs/runbook.md#ragrefusalsrose
      - {eval_time: 12m, alertname: RagRefusalsRose}
  - name: RagQueryDrift follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagQueryDrift", app="shop"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagQueryDrift", app="shop", measure="drifted_share"}'
        values: '_x5 0.12x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagQueryDrift}
      - eval_time: 7m
        alertname: RagQueryDrift
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: People ask about other things: new and grown topics have gained 12% of the queries."
              page_url: http://localhost:9464/alert?app=shop&name=RagQueryDrift&dimension=&segment=
              runbook_url: docs/runbook.md#ragquerydrift
      - {eval_time: 12m, alertname: RagQueryDrift}
  - name: RagGoldStale follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagGoldStale", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagGoldStale", app="shop", dimension="answer_faithfulness", measure="fresh_labels"}'
        values: '_x5 12x4'
      - series: 'rag_alert_baseline{alert="RagGoldStale", app="shop", dimension="answer_faithfulness", measure="fresh_labels"}'
        values: '_x5 50x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagGoldStale}
      - eval_time: 7m
        alertname: RagGoldStale
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: The labels no longer stand for the traffic: 12 random labels are fresh, and 50 are needed."
              page_url: http://localhost:9464/alert?app=shop&name=RagGoldStale&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#raggoldstale
      - {eval_time: 12m, alertname: RagGoldStale}
  - name: RagJudgeDegraded follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagJudgeDegraded", app="shop", dimension="answer_faithfulness"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagJudgeDegraded", app="shop", dimension="answer_faithfulness", measure="judge_auroc"}'
        values: '_x5 0.61x4'
      - series: 'rag_alert_baseline{alert="RagJudgeDegraded", app="shop", dimension="answer_faithfulness", measure="judge_auroc"}'
        values: '_x5 0.85x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagJudgeDegraded}
      - eval_time: 7m
        alertname: RagJudgeDegraded
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: The judge has degraded: its AUROC on labels is 0.61, against 0.85."
              page_url: http://localhost:9464/alert?app=shop&name=RagJudgeDegraded&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragjudgedegraded
      - {eval_time: 12m, alertname: RagJudgeDegraded}
  - name: RagMappingBroken follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagMappingBroken", app="shop"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagMappingBroken", app="shop", measure="rejected_share"}'
        values: '_x5 0.9x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagMappingBroken}
      - eval_time: 7m
        alertname: RagMappingBroken
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: Records are not read as they should be: 90% of the latest records were rejected."
              page_url: http://localhost:9464/alert?app=shop&name=RagMappingBroken&dimension=&segment=
              runbook_url: docs/runbook.md#ragmappingbroken
      - {eval_time: 12m, alertname: RagMappingBroken}
  - name: RagIngestSilent follows the daemon
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagIngestSilent", app="shop"}'
        values: '0x4 1x4 0x4'
      - series: 'rag_alert_value{alert="RagIngestSilent", app="shop", measure="silent_seconds"}'
        values: '_x5 4000x4'
      - series: 'rag_alert_baseline{alert="RagIngestSilent", app="shop", measure="silent_seconds"}'
        values: '_x5 3600x4'
    alert_rule_test:
      - {eval_time: 4m, alertname: RagIngestSilent}
      - eval_time: 7m
        alertname: RagIngestSilent
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: No records arrive: none for 4000 seconds, and 3600 are allowed."
              page_url: http://localhost:9464/alert?app=shop&name=RagIngestSilent&dimension=&segment=
              runbook_url: docs/runbook.md#ragingestsilent
      - {eval_time: 12m, alertname: RagIngestSilent}
  - name: an alert keeps its labels when its measure changes, and its link is escaped
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagRetrievalFailing", app="Q&A desk"}'
        values: '1x9'
      - series: 'rag_alert_value{alert="RagRetrievalFailing", app="Q&A desk", measure="failed_retrieval_rate"}'
        values: '0.8x4 stale'
      - series: 'rag_alert_value{alert="RagRetrievalFailing", app="Q&A desk", measure="identical_contexts_rate"}'
        values: '_x5 0.6x4'
    alert_rule_test:
      - eval_time: 5m
        alertname: RagRetrievalFailing
        exp_alerts:
          - exp_labels: {severity: critical, app: "Q&A desk"}
            exp_annotations:
              summary: "Q&A desk: Retrieval is failing: 60% of questions get the last one's contexts, against 0%."
              page_url: http://localhost:9464/alert?app=Q%26A+desk&name=RagRetrievalFailing&dimension=&segment=
              runbook_url: docs/runbook.md#ragretrievalfailing
  - name: a page carries the cause and the top suspect of its own incident
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness"}'
        values: '1x9'
      - series: 'rag_alert_cause_info{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness", cause="both"}'
        values: '1x4 stale'
      - series: 'rag_alert_cause_info{alert="RagQualityCollapsed", app="shop", dimension="answer_faithfulness", cause="generation", suspect="variant v2"}'
        values: '_x5 1x4'
      - series: 'rag_alert_cause_info{alert="RagQualityCollapsed", app="bank", dimension="answer_faithfulness", cause="retrieval", suspect="document fees"}'
        values: '2x9'
    alert_rule_test:
      - eval_time: 3m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: Quality has collapsed, unconfirmed by labels. Cause: retrieval and generation. No suspect stands out."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragqualitycollapsed
      - eval_time: 7m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, dimension: answer_faithfulness}
            exp_annotations:
              summary: "shop, answer_faithfulness: Quality has collapsed, unconfirmed by labels. Cause: generation. Top suspect: variant v2."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=answer_faithfulness&segment=
              runbook_url: docs/runbook.md#ragqualitycollapsed
  - name: a page outlasts a restart at another address, and ends when the daemon says so
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagQualityCollapsed", app="shop", segment="variant=b", instance="old"}'
        values: '1x4 stale'
      - series: 'rag_alert_firing{alert="RagQualityCollapsed", app="shop", segment="variant=b", instance="new"}'
        values: '_x20 0 1x3 0x4'
    alert_rule_test:
      - eval_time: 19m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, segment: "variant=b"}
            exp_annotations:
              summary: "shop, variant=b: Quality has collapsed, unconfirmed by labels."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=&segment=variant%3Db
              runbook_url: docs/runbook.md#ragqualitycollapsed
      - eval_time: 20m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, segment: "variant=b"}
            exp_annotations:
              summary: "shop, variant=b: Quality has collapsed, unconfirmed by labels."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=&segment=variant%3Db
              runbook_url: docs/runbook.md#ragqualitycollapsed
      - eval_time: 21m
        alertname: RagQualityCollapsed
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, segment: "variant=b"}
            exp_annotations:
              summary: "shop, variant=b: Quality has collapsed, unconfirmed by labels."
              page_url: http://localhost:9464/alert?app=shop&name=RagQualityCollapsed&dimension=&segment=variant%3Db
              runbook_url: docs/runbook.md#ragqualitycollapsed
      - {eval_time: 27m, alertname: RagQualityCollapsed}
  - name: an alert ends when a daemon that is up no longer exports it
    interval: 1m
    input_series:
      - series: 'rag_alert_firing{alert="RagIngestSilent", app="default", instance="a"}'
        values: '1x4 stale'
      - series: 'rag_alert_firing{alert="RagIngestSilent", app="shop", instance="a"}'
        values: '_x5 0x4'
    alert_rule_test:
      - {eval_time: 7m, alertname: RagIngestSilent}
  - name: RagMonitorDown lets a restart pass
    interval: 1m
    input_series:
      - series: 'up{job="rag-monitor", instance="a"}'
        values: '1 0x2 1x5 0x9'
    alert_rule_test:
      - {eval_time: 3m, alertname: RagMonitorDown}
      - {eval_time: 14m, alertname: RagMonitorDown}
      - eval_time: 16m
        alertname: RagMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "rag-monitor at a has not answered for 5 minutes or more."
              page_url: http://localhost:9464/alert?app=&name=RagMonitorDown&dimension=&segment=
              runbook_url: docs/runbook.md#ragmonitordown
  - name: RagMonitorDown fires where there is no such target
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: '1x9'
    alert_rule_test:
      - eval_time: 6m
        alertname: RagMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "rag-monitor has not answered for 5 minutes or more."
              page_url: http://localhost:9464/alert?app=&name=RagMonitorDown&dimension=&segment=
              runbook_url: docs/runbook.md#ragmonitordown
  - name: RagIngestStalled fires when the judges hang, although intake goes on
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '40x40'
      - series: 'rag_last_success_timestamp_seconds{job="rag-monitor", instance="a", task="intake"}'
        values: '0+60x40'
      - series: 'rag_last_success_timestamp_seconds{job="rag-monitor", instance="a", task="scoring"}'
        values: '0+60x20 1200x19'
    alert_rule_test:
      - {eval_time: 20m, alertname: RagIngestStalled}
      - eval_time: 36m
        alertname: RagIngestStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "rag-monitor at a has been stuck for 10 minutes or more, with 40 records known to wait."
              page_url: http://localhost:9464/alert?app=&name=RagIngestStalled&dimension=&segment=
              runbook_url: docs/runbook.md#ragingeststalled
  - name: RagIngestStalled fires when records are left unread
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '0x40'
      - series: 'rag_consumer_lag_records{job="rag-monitor", instance="a", stream="events/0"}'
        values: '0x20 7x19'
      - series: 'rag_consumer_lag_records{job="rag-monitor", instance="a", stream="events/1"}'
        values: '0x20 5x19'
    alert_rule_test:
      - {eval_time: 20m, alertname: RagIngestStalled}
      - eval_time: 32m
        alertname: RagIngestStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "rag-monitor at a has been stuck for 10 minutes or more, with 12 records known to wait."
              page_url: http://localhost:9464/alert?app=&name=RagIngestStalled&dimension=&segment=
              runbook_url: docs/runbook.md#ragingeststalled
  - name: RagIngestStalled fires when the source cannot be reached
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '0x40'
      - series: 'rag_ready{job="rag-monitor", instance="a"}'
        values: '0x3 1x16 0x19'
    alert_rule_test:
      - {eval_time: 20m, alertname: RagIngestStalled}
      - eval_time: 32m
        alertname: RagIngestStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "rag-monitor at a has been stuck for 10 minutes or more, with 0 records known to wait."
              page_url: http://localhost:9464/alert?app=&name=RagIngestStalled&dimension=&segment=
              runbook_url: docs/runbook.md#ragingeststalled
  - name: RagIngestStalled fires when an app's analysis keeps failing
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '0x40'
      - series: 'rag_unwatched{job="rag-monitor", instance="a", app="shop", reason="failed"}'
        values: '_x21 1x19'
    alert_rule_test:
      - {eval_time: 20m, alertname: RagIngestStalled}
      - eval_time: 32m
        alertname: RagIngestStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "rag-monitor at a has been stuck for 10 minutes or more, with 0 records known to wait."
              page_url: http://localhost:9464/alert?app=&name=RagIngestStalled&dimension=&segment=
              runbook_url: docs/runbook.md#ragingeststalled
  - name: RagIngestLagging ignores a quiet night, and fires for a backlog that stays
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '0x59 900x40'
      - series: 'rag_watermark_timestamp_seconds{job="rag-monitor", instance="a"}'
        values: '0x100'
      - series: 'rag_catching_up{job="rag-monitor", instance="a"}'
        values: '0x100'
    alert_rule_test:
      - {eval_time: 59m, alertname: RagIngestLagging}
      - eval_time: 95m
        alertname: RagIngestLagging
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "900 records wait for rag-monitor at a, and the analysis trails by 1h 35m 0s."
              page_url: http://localhost:9464/alert?app=&name=RagIngestLagging&dimension=&segment=
              runbook_url: docs/runbook.md#ragingestlagging
  - name: RagIngestLagging fires when quality alerts are held for long
    interval: 1m
    input_series:
      - series: 'rag_pending_events{job="rag-monitor", instance="a"}'
        values: '3x40'
      - series: 'rag_catching_up{job="rag-monitor", instance="a"}'
        values: '1x40'
    alert_rule_test:
      - {eval_time: 29m, alertname: RagIngestLagging}
      - eval_time: 31m
        alertname: RagIngestLagging
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "3 records wait for rag-monitor at a."
              page_url: http://localhost:9464/alert?app=&name=RagIngestLagging&dimension=&segment=
              runbook_url: docs/runbook.md#ragingestlagging
  - name: RagIngestLagging fires when the workers fall behind
    interval: 1m
    input_series:
      - series: 'rag_worker_lag_records{job="rag-monitor-worker", instance="w", stream="events/0"}'
        values: '5000x90'
      - series: 'rag_watermark_timestamp_seconds{job="rag-monitor", instance="a"}'
        values: '0+60x40 2400x49'
    alert_rule_test:
      - {eval_time: 60m, alertname: RagIngestLagging}
      - eval_time: 88m
        alertname: RagIngestLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "5000 records wait for the workers."
              page_url: http://localhost:9464/alert?app=&name=RagIngestLagging&dimension=&segment=
              runbook_url: docs/runbook.md#ragingestlagging
  - name: RagDataLost sees what was lost during a long outage, and not a restart
    interval: 1m
    input_series:
      - series: 'rag_lost_records_total{app="shop"}'
        values: '5x99 0 5x79 _x120 305x80'
    alert_rule_test:
      - {eval_time: 99m, alertname: RagDataLost}
      - {eval_time: 105m, alertname: RagDataLost}
      - {eval_time: 162m, alertname: RagDataLost}
      - eval_time: 305m
        alertname: RagDataLost
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: Kafka's retention deleted 300 records before they were read."
              page_url: http://localhost:9464/alert?app=shop&name=RagDataLost&dimension=&segment=
              runbook_url: docs/runbook.md#ragdatalost
      - {eval_time: 365m, alertname: RagDataLost}
  - name: RagRejectsRising ignores a trickle
    interval: 1m
    input_series:
      - series: 'rag_records_total{app="shop", outcome="scored"}'
        values: '0+90x70'
      - series: 'rag_records_total{app="shop", outcome="rejected"}'
        values: '0+2x30 70+10x39'
      - series: 'rag_records_total{app="default", outcome="rejected"}'
        values: '0+0.5x70'
    alert_rule_test:
      - {eval_time: 30m, alertname: RagRejectsRising}
      - eval_time: 60m
        alertname: RagRejectsRising
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: 10% of the last 10 minutes' records were rejected."
              page_url: http://localhost:9464/alert?app=shop&name=RagRejectsRising&dimension=&segment=
              runbook_url: docs/runbook.md#ragrejectsrising
  - name: RagEstimateMissing fires for traffic without labels, and not for an app without traffic
    interval: 1m
    input_series:
      - series: 'rag_records_total{app="shop", outcome="scored"}'
        values: '0+1x400'
      - series: 'rag_records_total{app="default", outcome="scored"}'
        values: '0x400'
      - series: 'rag_quality_labels{app="shop"}'
        values: '12x400'
      - series: 'rag_quality_estimate{app="shop"}'
        values: '_x380 0.9x20'
    alert_rule_test:
      - {eval_time: 5h, alertname: RagEstimateMissing}
      - eval_time: 370m
        alertname: RagEstimateMissing
        exp_alerts:
          - exp_labels: {severity: warning, app: shop}
            exp_annotations:
              summary: "shop: 370 events were scored in a day, but there is no estimate of quality, as it has only 12 labels."
              page_url: http://localhost:9464/alert?app=shop&name=RagEstimateMissing&dimension=&segment=
              runbook_url: docs/runbook.md#ragestimatemissing
      - {eval_time: 385m, alertname: RagEstimateMissing}
  - name: RagWatchdog always fires
    interval: 1m
    alert_rule_test:
      - eval_time: 0m
        alertname: RagWatchdog
        exp_alerts:
          - exp_labels: {severity: none}
            exp_annotations:
              summary: "Always firing, to show that alerts get through."
              runbook_url: docs/runbook.md#ragwatchdog
