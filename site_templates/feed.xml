<?xml version="1.0" encoding="utf-8"?>
{% set home = "" if site.mirror else site.home %}
{% set stamp = "%Y-%m-%dT%H:%M:%SZ" %}
<feed xmlns="http://www.w3.org/2005/Atom">
<id>{{ site.url }}</id>
<title type="text">{{ title }}</title>
<subtitle type="text">The host's word until checked. Open a record to check it.</subtitle>
<author><name>{{ title }}</name></author>
<updated>{{ (summary.recent[-1].logged_at if summary.recent else 0)|utc(stamp) }}</updated>
<link rel="self" href="{{ home }}feed.xml"/>
<link href="{{ home }}index.html"/>
{% for row in summary.recent_rows()|reverse %}
<entry>
<id>{{ site.url }}#entry-{{ row.position }}</id>
<title type="text">{{ row.action|short or "Entry " ~ row.position }}: {{ row.label }}{% for note in summary.notes.get(row.position|string, ()) %} ({{ note|lower }}){% endfor %}</title>
<updated>{{ row.logged_at|utc(stamp) }}</updated>
<link href="{{ home }}{{ link(row.capsule_id) }}"/>
{% if site.private %}
<summary type="text">Entry {{ row.position }} is {{ row.phrase or "a new record" }}, with the id {{ row.capsule_id }}. Its text is private.{% if row.producer %} Signed by “{{ row.producer }}”.{% endif %}</summary>
{% else %}
<summary type="text">{% if row.agent %}On {{ row.time }} the agent “{{ row.agent }}”, acting for “{{ row.operator }}”, {% endif %}{{ row.phrase }}.{% if row.producer %} Signed by “{{ row.producer }}”.{% endif %} Entry {{ row.position }}{% if row.action %}, of the action “{{ row.action }}”{% endif %}.</summary>
{% endif %}
</entry>
{% endfor %}
</feed>
