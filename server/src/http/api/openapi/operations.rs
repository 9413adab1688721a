//! Every operation of the API. A route that takes several orders has one for each.

use trimtab_protocol::api::{
    ApprovalResult, AuditPage, DeviceDetail, DevicePage, GapListing, LogLines, NewOperator, OperatorList,
    PendingList, RolloutStatus, TaskListing, TaskRunPage, VitalHistory,
};

use super::{
    operation::Operation,
    parameters::{
        appointment, audit_filter, cursor, device_id, filter, gap_id, log_request, operator_name, paging,
        path, recipients, seen, sorting, task_name, task_request, text, withdrawal,
    },
};
use crate::auth::Permission;

const NO_DEVICE: &str = "There is no such device.";
const NOTHING_TO_DO: &str = "There is nothing to do, or things have changed since `seen`.";

pub fn all() -> impl Iterator<Item = Operation> {
    [devices(), channels(), rollout(), gaps(), tasks(), enrolments(), team(), server()].into_iter().flatten()
}

fn get(path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    Operation::new("get", path, id, summary)
}

fn post(path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    Operation::new("post", path, id, summary)
}

fn delete(path: &'static str, id: &'static str, summary: &'static str) -> Operation {
    Operation::new("delete", path, id, summary)
}

fn devices() -> Vec<Operation> {
    vec![
        get("/api/v1/devices", "listDevices", "List the devices, a page at a time")
            .takes(filter())
            .takes(sorting())
            .takes(paging())
            .answers::<DevicePage>(),
        get("/api/v1/devices.csv", "exportDevices", "Export the devices for a spreadsheet")
            .takes(filter())
            .takes(sorting())
            .answers_text("text/csv"),
        get("/api/v1/devices/{id}", "getDevice", "Show a device with its events, approvals and tasks")
            .takes([device_id()])
            .answers::<DeviceDetail>()
            .fails(404, NO_DEVICE),
        get("/api/v1/devices/{id}/vitals", "getVitals", "Show the history of a device's vitals")
            .takes([device_id()])
            .answers::<VitalHistory>()
            .fails(404, NO_DEVICE),
    ]
}

fn channels() -> Vec<Operation> {
    let channel = |operation: Operation| {
        operation
            .takes([device_id()])
            .upgrades(
                "A WebSocket that is joined to the device. The first byte of each message gives its kind.",
            )
            .fails(404, "There is no such device, or its commit does not offer that.")
            .fails(409, "The device is not online, or its agent takes no such requests.")
            .fails(426, "The request needs a WebSocket.")
            .fails(503, "The device has not answered in time, or the server cannot reach its database.")
    };
    vec![
        channel(get("/api/v1/devices/{id}/logs", "readLog", "Read one of a device's logs"))
            .needs(Permission::ReadLogs)
            .takes(log_request())
            .answers::<LogLines>(),
        channel(get("/api/v1/devices/{id}/tunnels/{name}", "openTunnel", "Open a tunnel to a device's port"))
            .needs(Permission::OpenTunnels)
            .takes([
                path("name", "One of the device's `offers.tunnels`."),
                text("challenge", "Up to 64 letters and digits, which the device signs with its host keys."),
            ]),
    ]
}

fn rollout() -> Vec<Operation> {
    let order = |path, id, summary| {
        post(path, id, summary)
            .needs(Permission::SteerRollout)
            .takes([seen()])
            .answers::<RolloutStatus>()
            .fails(409, "The rollout cannot do that as it stands, or has changed since `seen`.")
    };
    vec![
        get("/api/v1/rollout", "getRollout", "Show how far the newest commit has come")
            .answers::<RolloutStatus>(),
        order("/api/v1/rollout/hold", "holdRollout", "Keep further waves from opening"),
        order("/api/v1/rollout/resume", "resumeRollout", "Let the rollout go on"),
        order("/api/v1/rollout/promote", "promoteRollout", "Pass a wave without waiting for its gate").takes(
            [
                text("wave", "The wave to pass. By default, the first that is not through."),
                text("commit", "The commit that is meant to pass, or the start of its hash."),
            ],
        ),
    ]
}

fn gaps() -> Vec<Operation> {
    let order = |path, id, summary| {
        post(path, id, summary)
            .needs(Permission::ApproveRemedies)
            .takes([gap_id()])
            .takes(recipients())
            .answers::<ApprovalResult>()
            .fails(404, "None of the chosen devices has that gap.")
            .fails(409, NOTHING_TO_DO)
    };
    vec![
        get("/api/v1/gaps", "listGaps", "List the open gaps, the highest score first")
            .takes(filter())
            .answers::<GapListing>(),
        order("/api/v1/gaps/{id}/approve", "approveRemedy", "Approve a remedy for a gap")
            .takes([text("remedy", "By default, the adviser's proposal, or else the gap's `next`.")]),
        order("/api/v1/gaps/{id}/withdraw", "withdrawRemedy", "Withdraw approvals that have not started")
            .takes(withdrawal()),
    ]
}

fn tasks() -> Vec<Operation> {
    let order = |path, id, summary| {
        post(path, id, summary)
            .needs(Permission::RunTasks)
            .takes([task_name()])
            .takes(recipients())
            .answers::<ApprovalResult>()
            .fails(404, "There is no such device, or none of the chosen devices offers that task.")
            .fails(409, NOTHING_TO_DO)
    };
    vec![
        get("/api/v1/tasks", "listTasks", "List the tasks that devices offer")
            .takes(filter())
            .answers::<TaskListing>(),
        get("/api/v1/tasks/{name}", "listTaskRuns", "List each device's latest run of a task")
            .takes([task_name()])
            .takes(filter())
            .takes(paging())
            .answers::<TaskRunPage>(),
        order("/api/v1/tasks/{name}/run", "runTask", "Ask devices to run a task").takes(task_request()),
        order("/api/v1/tasks/{name}/withdraw", "withdrawTask", "Withdraw requests that have not started"),
    ]
}

fn enrolments() -> Vec<Operation> {
    vec![
        get("/api/v1/enrolments", "listEnrolments", "List the devices that ask to join")
            .answers::<PendingList>(),
        delete("/api/v1/enrolments/{id}", "rejectEnrolment", "Reject a request to join, and list the rest")
            .needs(Permission::RejectEnrolments)
            .takes([device_id(), text("fingerprint", "Only the request with this key."), seen()])
            .answers::<PendingList>()
            .fails(404, "No such device asks to join.")
            .fails(409, "The request is not the one that was meant."),
    ]
}

fn team() -> Vec<Operation> {
    vec![
        get("/api/v1/operators", "listOperators", "List the named operators")
            .needs(Permission::ManageOperators)
            .answers::<OperatorList>(),
        post("/api/v1/operators/{name}", "addOperator", "Add an operator, and show their token this once")
            .needs(Permission::ManageOperators)
            .takes([operator_name()])
            .takes(appointment())
            .answers::<NewOperator>()
            .fails(409, "The name is taken, or there are too many operators."),
        delete("/api/v1/operators/{name}", "removeOperator", "Remove an operator, and list the rest")
            .needs(Permission::ManageOperators)
            .takes([operator_name()])
            .answers::<OperatorList>()
            .fails(404, "There is no such operator."),
        get("/api/v1/audit", "listAuditEntries", "List who has ordered what, the newest first")
            .takes(audit_filter())
            .takes(paging())
            .answers::<AuditPage>(),
        get("/api/v1/audit.csv", "exportAuditEntries", "Export the audit trail for a spreadsheet")
            .takes(audit_filter())
            .takes([cursor()])
            .answers_text("text/csv"),
    ]
}

fn server() -> Vec<Operation> {
    vec![
        get("/metrics", "getMetrics", "Show the metrics for Prometheus").answers_text("text/plain"),
        get("/healthz", "checkHealth", "Say whether this server can do its work")
            .without_token()
            .answers_text("text/plain")
            .fails(503, "The database is damaged or out of reach."),
        get("/api/v1/openapi.json", "getDescription", "Show this description")
            .without_token()
            .answers::<serde_json::Map<String, serde_json::Value>>(),
    ]
}
